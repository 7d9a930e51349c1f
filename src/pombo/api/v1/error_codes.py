"""What the OpenAPI document says of each error code. Their statuses are in `domain/refusal.py`."""

CODES = {
    "malformed_request": "The bytes are not a valid HTTP/1.1 request.",
    "unauthorized": "The key is missing, wrong or revoked. Send `Authorization: Bearer <key>`.",
    "forbidden": "The key's scope does not cover this operation.",
    "not_found": (
        "No such route or thing, or it is another account's, or past retention. "
        "An account must be created before anything is published to it."
    ),
    "method_not_allowed": "The path does not take this method. See the `Allow` header.",
    "request_timeout": "The request stalled before all of it had arrived.",
    "body_expired": "The data that would be sent again is no longer kept.",
    "endpoint_changed": (
        "The event no longer matches the endpoint; or, where the policy's `on_edit` is `cancel`, "
        "the endpoint was edited after that delivery."
    ),
    "endpoint_limit": "The environment has the policy's `max_endpoints`. Remove one first.",
    "endpoint_not_active": "Activate the endpoint first.",
    "event_type_limit": "The catalogue has 2,000 types. Delete one first.",
    "external_id_conflict": "Another of the account's endpoints has that `external_id`.",
    "held": "Sending is on hold, for the account or the service, so no test can be sent.",
    "idempotency_conflict": "The idempotency key was used for a different event.",
    "key_limit": "There are 1,000 API keys. Revoke one first.",
    "not_resendable": "The delivery is a test, or is neither failed nor delivered.",
    "test_required": "The endpoint must pass a test before it is activated.",
    "token_limit": "The pull endpoint has 10 tokens. Revoke one first.",
    "too_large": "The request or a part of it is over its limit, which `detail` gives.",
    "url_too_long": "The request's URL is over 8 KiB.",
    "unsupported_encoding": "The body has a `Content-Encoding`. Send it uncompressed.",
    "insecure_url": "The URL is plain HTTP. Use HTTPS, or `pombo serve --dev` while developing.",
    "invalid_request": "The JSON is malformed, or a field is wrong or unknown. `detail` names it.",
    "invalid_url": "The URL is incomplete, too long or otherwise cannot be used.",
    "schema_mismatch": "The data does not fit the schema that its type enforces.",
    "unsafe_address": "The URL names an address that is not public.",
    "backlog_limit": "The account's backlog has no room for a resend.",
    "rate_limited": "Too many resends or tests in a minute.",
    "headers_too_large": "The request has over 100 headers, or over 64 KiB of them.",
    "internal_error": "A fault in Pombo. Its log has the details.",
    "account_set_aside": "This node cannot serve the account. Its log says why.",
    "unavailable": "The node is full or stopping, or its database is away. Try again.",
}
