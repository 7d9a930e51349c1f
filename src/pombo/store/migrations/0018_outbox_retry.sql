-- The optional columns of a rejected row, as a JSON object, so that it can be tried again.
ALTER TABLE outbox_rejects ADD COLUMN optional_columns TEXT;
