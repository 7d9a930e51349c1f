-- For a portal that was opened from the console: the console's session, with which it ends.
ALTER TABLE passes ADD COLUMN opened_by TEXT;
