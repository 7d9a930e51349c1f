-- How many deliveries each endpoint lost, for the console. Each is counted twice: in a row for its
-- minute, and in one for its half hour, so that reading a whole day takes few rows.
CREATE TABLE losses (
    endpoint_id $id NOT NULL,
    step BIGINT NOT NULL,
    starts_at BIGINT NOT NULL,
    reason $id NOT NULL,
    answer $id NOT NULL,  -- The status or error of the attempt that ended them, or '' if none did.
    amount BIGINT NOT NULL,
    first_at BIGINT NOT NULL,  -- When the first of them was lost.
    oldest_created_at BIGINT NOT NULL,
    PRIMARY KEY (endpoint_id, step, starts_at, reason, answer)
);
CREATE INDEX losses_by_step ON losses (step, starts_at);
CREATE INDEX losses_by_age ON losses (starts_at);

DROP INDEX endpoints_broken;
