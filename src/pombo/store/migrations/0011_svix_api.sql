-- What Svix's API needs. domain/records.py describes the new columns of the records.
ALTER TABLE accounts ADD COLUMN svix_id $id;
ALTER TABLE accounts ADD COLUMN svix_uid $id;
ALTER TABLE accounts ADD COLUMN updated_at BIGINT;
CREATE UNIQUE INDEX accounts_by_svix_id ON accounts (svix_id) WHERE svix_id IS NOT NULL;
CREATE UNIQUE INDEX accounts_by_svix_uid ON accounts (svix_uid) WHERE svix_uid IS NOT NULL;

ALTER TABLE endpoints ADD COLUMN svix_id TEXT;
ALTER TABLE endpoints ADD COLUMN updated_at BIGINT;

ALTER TABLE events ADD COLUMN external_id $id;
CREATE UNIQUE INDEX events_by_external_id ON events (account, external_id)
    WHERE external_id IS NOT NULL;

ALTER TABLE attempts ADD COLUMN endpoint_id $id;
CREATE INDEX attempts_of_endpoint ON attempts (endpoint_id, recorded_at)
    WHERE endpoint_id IS NOT NULL;

-- store/svix/event_types.py describes these.
ALTER TABLE event_types ADD COLUMN archived BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE event_types ADD COLUMN deprecated BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE event_types ADD COLUMN group_name TEXT;
ALTER TABLE event_types ADD COLUMN feature_flags TEXT;
ALTER TABLE event_types ADD COLUMN versions TEXT;
ALTER TABLE event_types ADD COLUMN created_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE event_types ADD COLUMN updated_at BIGINT NOT NULL DEFAULT 0;

-- store/access/sessions.py describes these.
ALTER TABLE passes ADD COLUMN feature_flags TEXT;
ALTER TABLE passes ADD COLUMN ends_at BIGINT;
ALTER TABLE passes ADD COLUMN link $id;
CREATE INDEX passes_of_link ON passes (link) WHERE link IS NOT NULL;

-- The answers to POSTs that had an idempotency key.
CREATE TABLE saved_answers (
    key $serial,
    digest $id NOT NULL UNIQUE,  -- Of the API key, the URL and the idempotency key.
    expires_at BIGINT NOT NULL,
    account BIGINT,
    answer $bytes  -- Encrypted. NULL while the first request is running.
);
CREATE INDEX saved_answers_by_age ON saved_answers (expires_at);
CREATE INDEX saved_answers_of_account ON saved_answers (account) WHERE account IS NOT NULL;

-- What the last import read from Svix, so that the next can tell which side has changed since.
-- A row outlives what it describes, or the next import would bring back what was deleted here.
CREATE TABLE svix_imports (
    key $serial,
    name $id NOT NULL UNIQUE,
    digests $bytes NOT NULL  -- Encrypted.
);
