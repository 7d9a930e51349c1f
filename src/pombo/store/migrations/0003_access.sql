CREATE TABLE api_keys (
    key $serial,
    id $id NOT NULL UNIQUE,
    name TEXT NOT NULL,
    scope TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    digest $bytes NOT NULL
);

CREATE TABLE event_types (
    key $serial,
    name $id NOT NULL UNIQUE,
    description TEXT NOT NULL,
    example TEXT NOT NULL,
    schema TEXT NOT NULL,
    enforce BOOLEAN NOT NULL
);

-- Drawn afresh with each change to these two tables, which nodes keep a copy of.
INSERT INTO facts VALUES ('mirror', '');
