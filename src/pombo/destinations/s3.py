"""Amazon S3, and stores that speak its protocol: one object for each event."""

import re
from base64 import b64encode
from contextlib import closing
from functools import partial
from hashlib import md5
from urllib.parse import quote, unquote_to_bytes

from pombo.destinations import aws
from pombo.destinations.kinds import Kind
from pombo.destinations.services import ServiceSender, UrlForm, attributes
from pombo.destinations.webhook import Request
from pombo.destinations.webhook.client import Client
from pombo.destinations.webhook.failure import Progress
from pombo.destinations.webhook.response import Response
from pombo.domain.addresses import Network
from pombo.domain.outcome import Outcome
from pombo.domain.targets import Target

_URL = UrlForm("https://bucket.s3.us-east-1.amazonaws.com/events/", "s3_url")
_MAX_FOLDER_BYTES = 900  # An object's key can have 1,024, and the event's id must fit too.
_ERROR_NAME = re.compile(rb"<Code>([\w.]+)<")
_ERROR_MESSAGE = re.compile(rb"<Message>([^<]*)")


class _Answer(Response):
    """A store gives every new object an ETag. A web page that answers 200 to anything may not."""

    has_etag = False

    def on_header(self, name: bytes, value: bytes) -> None:
        self.has_etag |= name.lower() == b"etag"
        super().on_header(name, value)


def _check_url(text: str, network: Network) -> str:
    """The saved URL ends in a slash, and is escaped exactly as the signature needs."""
    target = _URL.judge(text, network)
    folder = unquote_to_bytes(target.path).removesuffix(b"/")
    if len(folder) > _MAX_FOLDER_BYTES:
        raise _URL.refusal(f"keep the path to {_MAX_FOLDER_BYTES} bytes")
    if {b"", b".", b".."} & set(folder.split(b"/")[1:]):
        raise _URL.refusal("give each folder a name other than . or ..")
    return f"{target.origin}{quote(folder)}/"


async def _deliver(client: Client, target: Target, request: Request, progress: Progress) -> Outcome:
    key = request.blocks.s3
    assert key
    headers = {
        "Content-Type": "application/json",
        # A bucket with Object Lock refuses an object that has no checksum.
        "Content-MD5": b64encode(md5(request.body, usedforsecurity=False).digest()).decode(),
        **{f"x-amz-meta-{name}": value for name, value in attributes(request).items()},
    }
    path = f"{target.path}{request.event_id}.json"
    message = aws.signed_request("s3", key, "PUT", target, path, headers, request.body)
    with closing(_Answer(aws.MAX_ANSWER_BYTES)) as response:
        await client.request(target, message, response, progress)
    answer = response.body_start
    if response.successful and response.has_etag and not answer.strip():
        return Outcome(response.status_code)
    name = aws.find(_ERROR_NAME, answer).decode()
    return aws.failed(request, key, response, name, aws.find(_ERROR_MESSAGE, answer))


KIND = Kind(
    check_url=_check_url,
    sender=partial(ServiceSender, _deliver),
    blocks=("s3",),
    check_blocks=aws.check_key,
)
