-- What probes and catch-up need to know. domain/records.py describes the columns.
ALTER TABLE deliveries ADD COLUMN failed_at BIGINT NOT NULL DEFAULT 0;
ALTER TABLE deliveries ADD COLUMN not_before BIGINT NOT NULL DEFAULT 0;
ALTER TABLE deliveries ADD COLUMN extra_sends INTEGER NOT NULL DEFAULT 0;
ALTER TABLE attempts ADD COLUMN extra TEXT;
