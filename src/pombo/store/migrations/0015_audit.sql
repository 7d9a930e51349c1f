-- The audit log. store/access/audit.py describes the columns.
CREATE TABLE audit (
    id $serial,
    created_at BIGINT NOT NULL,
    action $id NOT NULL,
    via $id NOT NULL,
    key_name $id,
    key_id TEXT,
    actor $id,
    account_id $id,
    account BIGINT,
    environment TEXT,
    target $id,
    details TEXT
);
-- One index for each filter, so that a page costs the same however long the log is.
CREATE INDEX audit_by_age ON audit (created_at, id);
CREATE INDEX audit_by_action ON audit (action, created_at, id);
CREATE INDEX audit_by_via ON audit (via, created_at, id);
CREATE INDEX audit_by_key ON audit (key_name, created_at, id) WHERE key_name IS NOT NULL;
CREATE INDEX audit_by_actor ON audit (actor, created_at, id) WHERE actor IS NOT NULL;
CREATE INDEX audit_by_account_id ON audit (account_id, created_at, id) WHERE account_id IS NOT NULL;
CREATE INDEX audit_of_account ON audit (account, created_at, id) WHERE account IS NOT NULL;
CREATE INDEX audit_by_target ON audit (target, created_at, id) WHERE target IS NOT NULL;

-- Who uses a portal link, and whether an operator made it in the console.
ALTER TABLE passes ADD COLUMN actor TEXT;
ALTER TABLE passes ADD COLUMN from_console BOOLEAN NOT NULL DEFAULT FALSE;

-- Who changed an endpoint. Both are NULL for a change that Pombo made by its own rules.
ALTER TABLE endpoint_log ADD COLUMN via TEXT;
ALTER TABLE endpoint_log ADD COLUMN actor TEXT;
