-- Each account's rows in the outbox are a queue. Only the start of `account` is indexed, because
-- PostgreSQL refuses a long index entry, and that would fail the application's transaction.
-- This comes first because it also keeps new rows out until the notices have been moved.
CREATE INDEX outbox_queues ON outbox (substr(account, 1, 256), id);

-- Notices wait here rather than in the outbox, where an application could forge one.
CREATE TABLE notices (
    id $serial,
    type TEXT NOT NULL,
    data TEXT NOT NULL
) $queue;

-- Any other row for that account was not written by Pombo. It stays, and will be set aside.
CREATE VIEW waiting_notices AS SELECT id, type, data FROM outbox
    WHERE account = 'pombo:notices'
    AND environment IS NULL AND occurred_at IS NULL AND idempotency_key IS NULL
    AND type IN (
        'endpoint.active', 'endpoint.awaiting_test', 'endpoint.disabled', 'endpoint.paused',
        'delivery.exhausted', 'account.backlog_reached', 'account.quota_reached'
    );
INSERT INTO notices (type, data) SELECT type, data FROM waiting_notices ORDER BY id;
DELETE FROM outbox WHERE id IN (SELECT id FROM waiting_notices);
DROP VIEW waiting_notices;
