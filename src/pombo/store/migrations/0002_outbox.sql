-- Applications insert here, so nothing is checked yet: a constraint would fail their transaction.
CREATE TABLE outbox (
    id $serial,
    account TEXT NOT NULL,
    type TEXT NOT NULL,
    data TEXT NOT NULL,
    environment TEXT,
    occurred_at $timestamp,
    idempotency_key TEXT
) $queue;

CREATE TABLE outbox_rejects (
    id $serial,
    account TEXT NOT NULL,
    type TEXT NOT NULL,
    data TEXT,
    code TEXT NOT NULL,
    detail TEXT NOT NULL,
    rejected_at BIGINT NOT NULL
);
CREATE INDEX outbox_rejects_by_age ON outbox_rejects (rejected_at);
CREATE INDEX outbox_rejects_of_account ON outbox_rejects (account);

-- Where the outbox stood when an account was deleted. A row before that belongs to the deleted
-- account, even if its transaction commits later.
CREATE TABLE outbox_fences (
    account_digest $bytes PRIMARY KEY,
    outbox_id BIGINT NOT NULL,
    created_at BIGINT NOT NULL
);
CREATE INDEX outbox_fences_by_age ON outbox_fences (created_at);

INSERT INTO facts VALUES ('outbox', 'The node that drains the outbox locks this row.');
