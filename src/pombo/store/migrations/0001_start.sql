-- Times are microseconds since 1970. The records in rules/records.py describe the columns.
-- There are no foreign keys: rows are written under their account's lock and deleted in batches.

CREATE TABLE accounts (
    key $serial,
    id $id UNIQUE,  -- NULL once the account is deleted, until its rows have gone.
    name TEXT,
    policy TEXT NOT NULL,
    envelope TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    revision BIGINT NOT NULL DEFAULT 0,
    wake_at BIGINT,
    due_at BIGINT,
    backlog BIGINT NOT NULL DEFAULT 0,
    ledger TEXT NOT NULL DEFAULT '{}'
) $often_updated;
CREATE INDEX accounts_waking ON accounts (wake_at) WHERE wake_at IS NOT NULL;

CREATE TABLE endpoints (
    key $serial,
    id $id NOT NULL UNIQUE,
    account BIGINT NOT NULL,
    environment TEXT NOT NULL,
    origin TEXT NOT NULL,
    description TEXT NOT NULL,
    external_id TEXT,
    challenge BOOLEAN NOT NULL,
    ordered BOOLEAN NOT NULL,
    state TEXT NOT NULL,
    state_reason TEXT,
    state_since BIGINT NOT NULL,
    tested BOOLEAN NOT NULL,
    broken BOOLEAN NOT NULL,
    created_at BIGINT NOT NULL,
    changed_at BIGINT NOT NULL,
    event_types TEXT NOT NULL,
    filter TEXT NOT NULL,
    credentials $bytes,  -- Encrypted; erased at removal.
    removed_at BIGINT
);
CREATE INDEX endpoints_of_account ON endpoints (account, removed_at);
CREATE INDEX endpoints_by_state ON endpoints (state, key) WHERE removed_at IS NULL;
CREATE INDEX endpoints_broken ON endpoints (key) WHERE broken AND removed_at IS NULL;
CREATE INDEX endpoints_removed ON endpoints (removed_at) WHERE removed_at IS NOT NULL;

CREATE TABLE endpoint_log (
    endpoint_id $id NOT NULL,
    created_at BIGINT NOT NULL,
    kind TEXT NOT NULL,
    detail TEXT,
    PRIMARY KEY (endpoint_id, created_at)
);
CREATE INDEX endpoint_log_by_age ON endpoint_log (created_at);

CREATE TABLE hours (
    endpoint_id $id NOT NULL,
    starts_at BIGINT NOT NULL,
    succeeded BIGINT NOT NULL,
    failed BIGINT NOT NULL,
    PRIMARY KEY (endpoint_id, starts_at)
);
CREATE INDEX hours_by_age ON hours (starts_at);

CREATE TABLE events (
    id $id PRIMARY KEY,
    account BIGINT NOT NULL,
    type TEXT NOT NULL,
    environment TEXT NOT NULL,
    envelope TEXT NOT NULL,
    occurred_at BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    idempotency_key $id,
    digest $bytes
) $queue;
CREATE INDEX events_of_account ON events (account, created_at);
CREATE INDEX events_by_age ON events (created_at);
CREATE UNIQUE INDEX events_by_key ON events (account, idempotency_key)
    WHERE idempotency_key IS NOT NULL;

CREATE TABLE bodies (
    event_id $id PRIMARY KEY,
    created_at BIGINT NOT NULL,
    body $bytes NOT NULL
) $queue;
CREATE INDEX bodies_by_age ON bodies (created_at);

CREATE TABLE deliveries (
    event_id $id NOT NULL,
    ordinal BIGINT NOT NULL,
    endpoint_id $id NOT NULL,
    event_type $id NOT NULL,
    trigger TEXT NOT NULL,
    size INTEGER NOT NULL,
    generation INTEGER NOT NULL,
    published_at BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    state $id NOT NULL,
    reason TEXT,
    due_at BIGINT NOT NULL,
    deadline BIGINT NOT NULL,
    first_attempt_at BIGINT,
    attempt_count INTEGER NOT NULL,
    slots_used INTEGER NOT NULL,
    interruptions INTEGER NOT NULL,
    PRIMARY KEY (event_id, ordinal)
) $queue;
-- Each stage has indexes of its own. Those of the history give each endpoint a page to itself, so
-- a delivery enters them once, when it ends. The others are usually small, and cheap to write.
-- A list of all states merges a read for each.
CREATE INDEX deliveries_ended ON deliveries (endpoint_id, state, created_at)
    WHERE state <> 'pending' AND state <> 'sending';
CREATE INDEX deliveries_ended_by_type ON deliveries (endpoint_id, event_type, state, created_at)
    WHERE state <> 'pending' AND state <> 'sending';
CREATE INDEX deliveries_sending ON deliveries (endpoint_id, created_at) WHERE state = 'sending';
-- Without `state` in these two, SQLite takes the first even for a list of one type.
CREATE INDEX deliveries_pending ON deliveries (endpoint_id, state, created_at)
    WHERE state = 'pending';
CREATE INDEX deliveries_pending_by_type ON deliveries (endpoint_id, event_type, state, created_at)
    WHERE state = 'pending';
CREATE INDEX deliveries_due ON deliveries (endpoint_id, generation, due_at, created_at)
    WHERE state = 'pending';
CREATE INDEX deliveries_expiring ON deliveries (endpoint_id, generation, deadline)
    WHERE state = 'pending';

CREATE TABLE attempts (
    event_id $id NOT NULL,
    ordinal BIGINT NOT NULL,
    number INTEGER NOT NULL,
    account BIGINT NOT NULL,
    recorded_at BIGINT NOT NULL,
    started_at BIGINT NOT NULL,
    duration_us BIGINT NOT NULL,
    status_code INTEGER,
    error TEXT,
    excerpt $bytes,
    PRIMARY KEY (event_id, ordinal, number)
) $queue;
CREATE INDEX attempts_by_age ON attempts (recorded_at, account);
