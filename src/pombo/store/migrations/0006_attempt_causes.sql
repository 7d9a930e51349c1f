-- Why an attempt failed: a code, and perhaps a detail. See domain/causes.py.
ALTER TABLE attempts ADD COLUMN cause TEXT;
