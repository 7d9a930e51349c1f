"""Signing requests to SQS and S3, and reading their errors.

botocore only computes the signature. It is given no session and opens no connection, so there is
nothing that could look for credentials in the environment, a file or a metadata service.
"""

import re

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import ReadOnlyCredentials
from msgspec.structs import replace

from pombo.destinations.webhook import Request
from pombo.destinations.webhook.request import USER_AGENT, masker_of
from pombo.destinations.webhook.response import Response
from pombo.domain.addresses import Network
from pombo.domain.causes import with_detail
from pombo.domain.outcome import Outcome
from pombo.domain.records import Credentials
from pombo.domain.refusal import invalid
from pombo.domain.targets import Target, parse_target
from pombo.models import AttemptError, AwsKey

MAX_ANSWER_BYTES = 8192

_SIGNERS = {"sqs": SigV4Auth, "s3": S3SigV4Auth}
_USUAL_REGION = "us-east-1"  # Also what most other stores expect, unless they are told otherwise.
_REGION_IN_HOST = re.compile(
    r"(?:^|[.-])([a-z]{2}(?:-[a-z]+)+-[0-9]+)\.(?:(?:vpce\.|queue\.)?amazonaws\.com(?:\.cn)?|api\.aws)\.?$"
)
_REGION = re.compile(r"[A-Za-z0-9_-]+")
_KEY_ID = re.compile(r"[!-+\--~]+")  # Visible ASCII but the comma, which would end it in a header.
_ERROR_NAME = re.compile(r"[A-Za-z][A-Za-z0-9.]{0,79}")

# The errors whose HTTP status alone would be misread.
_MEANINGS: dict[AttemptError, set[str]] = {
    "gone": {"QueueDoesNotExist", "AWS.SimpleQueueService.NonExistentQueue", "NoSuchBucket"},
    "credentials_wrong": {
        "AccessDenied",
        "AccessDeniedException",
        "InvalidClientTokenId",
        "InvalidSignatureException",
        "KMS.AccessDeniedException",
        "KmsAccessDenied",
        "UnrecognizedClientException",
    },
    "try_again": {
        "BadDigest",
        "ConditionalRequestConflict",
        "IncompleteBody",
        "KMS.ThrottlingException",
        "KmsThrottled",
        "OperationAborted",
        "RequestExpired",
        "RequestThrottled",
        "RequestTimeTooSkewed",
        "RequestTimeout",
        "TemporaryRedirect",
        "Throttling",
        "ThrottlingException",
    },
}


def check_key(given: Credentials, _: Network) -> Credentials:
    name, key = given.kind, given.blocks()[given.kind]
    assert isinstance(key, AwsKey)
    # A key is often pasted with a space at one end.
    key = AwsKey(key.access_key_id.strip(), key.secret_access_key.strip(), key.region)
    if not _KEY_ID.fullmatch(key.access_key_id):
        detail = "use only ASCII, with no space or comma."
        raise invalid(f"{name}.access_key_id", detail, "aws_key")
    if not key.secret_access_key:
        raise invalid(f"{name}.secret_access_key", "it cannot be blank.", "aws_key")
    if key.region and not _REGION.fullmatch(key.region):
        raise invalid(f"{name}.region", "write it as us-east-1.", "aws_region")
    in_url = _region_in(parse_target(given.url))
    if in_url and key.region not in (None, in_url):
        raise invalid(f"{name}.region", f"the URL is in {in_url}. Leave it out.", "aws_region")
    return replace(given, **{str(name): key})


def _region_in(target: Target) -> str | None:
    found = _REGION_IN_HOST.search(target.host)
    return found[1] if found else None


def signed_request(
    service: str,
    key: AwsKey,
    method: str,
    target: Target,
    path: str,
    headers: dict[str, str],
    body: bytes,
) -> bytes:
    """The bytes to send. `path` must be escaped as Signature Version 4 escapes it."""
    request = AWSRequest(method, target.origin + path, {"Host": target.authority, **headers}, body)
    credentials = ReadOnlyCredentials(key.access_key_id, key.secret_access_key, None)
    region = key.region or _region_in(target) or _USUAL_REGION
    _SIGNERS[service](credentials, service, region).add_auth(request)
    lines = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    head = f"{method} {path} HTTP/1.1\r\n{lines}{USER_AGENT}Content-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def failed(request: Request, key: AwsKey, response: Response, name: str, message: bytes) -> Outcome:
    """The outcome of an answer that does not confirm the event.

    `name` and `message` are the service's own for its error, or empty if the answer has none.
    """
    status = response.status_code or 0
    if response.error:
        return Outcome(response.status_code, response.error, cause=response.cause)
    # An error can quote the request, and with it the key's id.
    masker = masker_of(replace(request, headers={"Authorization": key.access_key_id}))
    excerpt = masker.excerpt(message or response.body_start)
    if response.successful:
        return Outcome(status, "invalid_response", excerpt=excerpt, cause="not_the_service")
    shown = masker.excerpt(name.encode()).decode() if _ERROR_NAME.fullmatch(name) else status
    return Outcome(
        status,
        _meaning(status, name, message),
        excerpt=excerpt,
        retry_after=response.retry_after,
        cause=with_detail("service_error", shown),
    )


def _meaning(status: int, name: str, message: bytes) -> AttemptError:
    if message.startswith((b"Signature expired", b"Signature not yet current")):
        return "try_again"  # This machine's clock is wrong, which is no fault of the key.
    if b"or you do not have access" in message:
        return "credentials_wrong"  # SQS will not say whether the queue exists, so it is not gone.
    for error, names in _MEANINGS.items():
        if name in names:
            return error
    if status in (401, 403):
        return "credentials_wrong"
    return "try_again" if status in (408, 429) or status >= 500 else "refused"


def find(pattern: re.Pattern[bytes], answer: bytes) -> bytes:
    """The pattern's first group, or nothing."""
    found = pattern.search(answer)
    return found[1] if found else b""
