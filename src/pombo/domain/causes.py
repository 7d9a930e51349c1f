"""Why an attempt failed, more exactly than its error code says.

A cause is stored as a code, then a space and a detail if its sentence has a place for one:
`connection_refused`, or `proxy_refused 403`. The sentence is made when the cause is read, so the
portal can translate it. Customers read causes, so a detail must hold no secret and say nothing
about the operator's network. Codes are stored, so none may be renamed or removed.
"""

_MAX_DETAIL = 200

SENTENCES = {
    # Looking up the name.
    "no_such_name": "The host name does not exist.",
    "no_address": "The host name has no IP address.",
    "dns_silent": "The DNS server did not answer.",
    "dns_failed": "The DNS server could not resolve the host name.",
    # Judging the address. These name its kind, and never the address itself.
    "unsafe_loopback": "The host has a loopback address.",
    "unsafe_private": "The host has a private address.",
    "unsafe_link_local": "The host has a link-local address.",
    "unsafe_cgnat": "The host has a carrier-grade NAT address.",
    "unsafe_multicast": "The host has a multicast address.",
    "unsafe_reserved": "The host has a reserved address.",
    "insecure_url": "The URL uses plain HTTP, which is no longer allowed.",
    "invalid_url": "The URL is no longer accepted as valid.",
    # Connecting.
    "connection_refused": "The connection was refused.",
    "unreachable": "The host could not be reached.",
    "connection_reset": "The connection was reset.",
    "connection_failed": "The connection failed.",
    "closed_without_answer": "The server closed the connection without answering.",
    "closed_during_answer": "The server closed the connection before its answer was complete.",
    "proxy_refused": "The sender's proxy answered {detail}.",
    "proxy_failed": "The connection to the sender's proxy failed.",
    # TLS.
    "certificate_expired": "The certificate, or one in its chain, has expired.",
    "certificate_not_yet_valid": "The certificate, or one in its chain, is not valid yet.",
    "certificate_wrong_name": "The certificate is for another name.",
    "certificate_self_signed": "The certificate is self-signed.",
    "certificate_untrusted": "The certificate's authority is not trusted.",
    "certificate_unknown_issuer": (
        "The certificate lacks its intermediate, or its authority is not trusted."
    ),
    "certificate_invalid": "The certificate is not valid: {detail}.",
    "not_tls": "The server does not speak TLS on this port. It may expect plain HTTP.",
    "tls_version": "The server does not accept TLS 1.2 or 1.3.",
    "tls_refused": (
        "The server refused the TLS handshake. It may need a client certificate or other ciphers."
    ),
    "tls_unknown_name": "The server does not serve this host name over TLS.",
    "tls_client_certificate": "The server requires a client certificate.",
    "tls_client_refused": "The server did not accept the client certificate.",
    "tls_closed": "The server closed the connection during the TLS handshake.",
    "tls_renegotiated": "The server renegotiated TLS more than once.",
    "tls_failed": "TLS failed: {detail}.",
    # Getting an OAuth2 token. That can also fail for any of the causes above.
    "token_refused": "The token URL answered {detail}.",
    "token_unusable": "The token URL's answer holds no usable bearer token.",
    "timeout_token": "Timed out while getting an OAuth2 token.",
    # The step at which the time ran out.
    "timeout_lookup": "Timed out while looking up the host name.",
    "timeout_connect": "Timed out while connecting.",
    "timeout_proxy": "Timed out while connecting through the sender's proxy.",
    "timeout_handshake": "Timed out during the TLS handshake.",
    "timeout_upload": "Timed out while sending the request.",
    "timeout_answer": "Timed out while waiting for the answer.",
    "timeout_reading": "Timed out while reading the answer.",
    # Faults on the sender's side.
    "out_of_resources": "The sender was short of resources.",
    "internal_error": "The sender had an internal error.",
    "started_late": "The sender was too late to make this attempt.",
    "result_lost": "The sender did not record a result in time.",
    # Judging the answer.
    "answer_too_large": "The answer's body is longer than {detail} bytes.",
    "challenge_missing": "The answer has no webhook-challenge-response header.",
    "challenge_wrong": "The answer's webhook-challenge-response does not match the secret.",
    # Queues, buckets and brokers.
    "kind_not_installed": "The sender is not set up for this kind of endpoint.",
    "service_error": "The service answered {detail}.",
    "not_the_service": "The answer does not come from this kind of service.",
    "event_too_large": "The event is larger than the service takes.",
    "unroutable": "No queue is bound to the exchange for this routing key.",
    "not_confirmed": "The broker did not accept the message.",
    # Pull endpoints.
    "not_acknowledged": "The event was fetched, but not acknowledged in time.",
    "consumer_failed": "The consumer reported that it could not take the event.",
    # Reading the answer.
    "redirect": "The answer is a redirect to {detail}, which is not followed.",
    "not_http": "The answer is not HTTP.",
    "head_too_large": "The answer's headers are too long.",
    "bad_chunk": "The answer says that its body comes in chunks, but it does not.",
}


def with_detail(code: str, detail: object) -> str:
    """The stored form of a cause. Characters that cannot be printed are left out."""
    return f"{code} {''.join(filter(str.isprintable, str(detail)[:_MAX_DETAIL]))}"


def read(cause: str | None) -> tuple[str | None, str | None, str | None]:
    """The English sentence, the code and the detail of a stored cause."""
    if cause is None:
        return None, None, None
    code, _, detail = cause.partition(" ")
    # A newer node that shares the database may have stored a code that this one does not know.
    return SENTENCES.get(code, code).format(detail=detail), code, detail or None
