-- An event's tags, one to a line. The table `tags` is the index that finds an event by them.
ALTER TABLE events ADD COLUMN tags TEXT;
ALTER TABLE outbox ADD COLUMN tags TEXT;
CREATE TABLE tags (
    tag $id NOT NULL,
    account BIGINT NOT NULL,
    created_at BIGINT NOT NULL,  -- With the account, this identifies the event.
    PRIMARY KEY (tag, account, created_at)
) $queue;

$postgres_only
-- A prefix is searched for as a range, which needs the order of bytes. No row is rewritten.
ALTER TABLE events ALTER COLUMN type TYPE $id;
$end_postgres_only

-- rules/type_index.py says which events this index holds, and why it need not hold them all.
ALTER TABLE events ADD COLUMN type_indexed BOOLEAN NOT NULL DEFAULT TRUE;
-- With `+ 0`, a query can ask for an order that no other index has.
CREATE INDEX events_by_type ON events (account, (type || ' ' || environment), (created_at + 0))
    WHERE type_indexed;
