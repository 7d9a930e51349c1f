-- From here on `standard` is a built-in policy. An account that already has that name got it from
-- the operator's configuration, and must keep the operator's rules.
UPDATE accounts SET policy = 'own_standard' WHERE policy = 'standard';
