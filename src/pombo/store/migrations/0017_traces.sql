-- The W3C trace context that an event was published with. It is NULL unless tracing is on.
ALTER TABLE deliveries ADD COLUMN traceparent TEXT;
ALTER TABLE outbox ADD COLUMN traceparent TEXT;
