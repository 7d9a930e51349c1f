-- Sign-in links, and the sessions they become. Only a digest of each token is kept.
CREATE TABLE passes (
    digest $id PRIMARY KEY,
    expires_at BIGINT NOT NULL,
    account BIGINT,  -- NULL for the console.
    environment TEXT,
    read_only BOOLEAN NOT NULL,
    locale TEXT
);
CREATE INDEX passes_of_account ON passes (account);
CREATE INDEX passes_by_age ON passes (expires_at);

-- The console's figures, for all accounts together, by the minute.
CREATE TABLE totals (
    starts_at BIGINT NOT NULL,
    name $id NOT NULL,
    amount BIGINT NOT NULL,
    PRIMARY KEY (starts_at, name)
);
