-- When a pull endpoint last came to have something to fetch sooner than was known. Nodes whose
-- consumers are waiting poll this. It stays NULL for every other kind of endpoint.
ALTER TABLE endpoints ADD COLUMN offered_at BIGINT;
CREATE INDEX endpoints_offering ON endpoints (offered_at) WHERE offered_at IS NOT NULL;
