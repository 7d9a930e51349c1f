-- Why an attempt failed: a code, and perhaps a detail. See rules/causes.py.
ALTER TABLE attempts ADD COLUMN cause TEXT;
