-- None of these rewrites a row, so they take no longer on a large database.
ALTER TABLE accounts ADD COLUMN metadata TEXT;
ALTER TABLE accounts ADD COLUMN rate_per_second INTEGER;
ALTER TABLE accounts ADD COLUMN svix_headers BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE endpoints ADD COLUMN channels TEXT NOT NULL DEFAULT 'null';
ALTER TABLE endpoints ADD COLUMN metadata TEXT NOT NULL DEFAULT '{}';
ALTER TABLE endpoints ADD COLUMN rate_per_second INTEGER;

ALTER TABLE events ADD COLUMN channels TEXT;
ALTER TABLE outbox ADD COLUMN channels TEXT;

CREATE INDEX endpoints_by_external_id ON endpoints (external_id, key)
    WHERE external_id IS NOT NULL AND removed_at IS NULL;
