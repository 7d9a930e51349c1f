"""What the server allows a client. docs/api.md states the same figures."""

MAX_URL_BYTES = 8 * 1024
MAX_HEAD_BYTES = 64 * 1024
MAX_HEADERS = 100

# How long a client may take to send a request's head, to send each PROGRESS_BYTES of its body,
# or to read more of an answer.
PATIENCE_S = 10
PROGRESS_BYTES = 16 * 1024
# Longer than the 60 s for which load balancers keep a connection, so that they close it first.
IDLE_S = 75
# Replaces both of those times while the server is at its limit of connections.
PATIENCE_WHEN_FULL_S = 1

# Reading pauses while the app has this much of a body left to take.
BUFFERED_BODY_BYTES = 64 * 1024
# Up to this size, a body that the app did not want is read and dropped, to keep the connection.
SKIPPED_BODY_BYTES = 16 * 1024 * 1024
