$postgres_only
-- Version 0.1.0 checks the format only when it starts, so the database has to refuse the writes of
-- such a node that was left running. Its transactions are known by their name, to which later
-- versions add a word. SQLite needs none of this, because only one process can have it open.
LOCK TABLE accounts;  -- That node's turns take this table first, so this avoids a deadlock.

-- The node takes this error code for an outage: it answers 503, and logs the message.
CREATE FUNCTION refuse_first_version() RETURNS trigger LANGUAGE plpgsql AS $$$$
BEGIN
    RAISE read_only_sql_transaction
        USING MESSAGE = 'The database was upgraded by a newer Pombo. Upgrade this node.';
END $$$$;

-- The tables of the first group get new rows only in a transaction that also writes to `accounts`.
-- Leaving their inserts unchecked means that a turn pays for one check. The outbox has none.
DO $$$$
DECLARE
    name TEXT;
    writes TEXT;
BEGIN
    FOR name, writes IN
        SELECT unnest(ARRAY['events', 'bodies', 'deliveries', 'attempts', 'hours', 'endpoint_log']),
            'DELETE'
        UNION ALL
        SELECT unnest(ARRAY['accounts', 'endpoints', 'facts', 'outbox_rejects', 'outbox_fences',
                'api_keys', 'event_types', 'passes', 'totals']),
            'INSERT OR UPDATE OR DELETE'
    LOOP
        EXECUTE format(
            'CREATE TRIGGER refuse_first_version BEFORE %s ON %I FOR EACH STATEMENT
            WHEN (current_setting(%L) SIMILAR TO %L) EXECUTE FUNCTION refuse_first_version()',
            writes, name, 'application_name', 'pombo (write|migration) [0-9]+'
        );
    END LOOP;
END $$$$;
$end_postgres_only

-- A copy of the scheme's name from the encrypted credentials, so that a start can check it quickly.
ALTER TABLE endpoints ADD COLUMN signature_scheme TEXT;
CREATE INDEX endpoints_by_scheme ON endpoints (signature_scheme, id)
    WHERE signature_scheme IS NOT NULL AND removed_at IS NULL;
INSERT INTO facts VALUES ('schemes_to_copy', 'Copying needs the secret key, so a node does it.');
