-- An account's own hold. The hold on the whole service is the row `hold` in `facts`.
ALTER TABLE accounts ADD COLUMN held_at BIGINT;
ALTER TABLE accounts ADD COLUMN hold_reason TEXT;
ALTER TABLE accounts ADD COLUMN released_at BIGINT NOT NULL DEFAULT 0;
CREATE INDEX accounts_held ON accounts (key) WHERE held_at IS NOT NULL;
