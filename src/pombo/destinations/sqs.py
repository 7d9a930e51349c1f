"""Amazon SQS: one SendMessage for each attempt, to a standard or a FIFO queue."""

import re
from contextlib import closing
from functools import partial
from hashlib import md5
from typing import Any

import msgspec
from msgspec.structs import replace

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

# SQS counts the body, and each attribute's name, type and value.
MAX_MESSAGE_BYTES = 1024 * 1024

_URL = UrlForm("https://sqs.us-east-1.amazonaws.com/123456789012/events", "sqs_url")
_QUEUE_PATH = re.compile(r"(?:/[\w-]+)+/[\w-]{1,80}(?:\.fifo)?")
_HEADERS = {"Content-Type": "application/x-amz-json-1.0", "X-Amz-Target": "AmazonSQS.SendMessage"}
# A pattern reads an answer whose end was cut off, as a parser would not.
_DIGEST = re.compile(rb'"MD5OfMessageBody"\s*:\s*"(\w+)"')
_ERROR_NAME = re.compile(rb'"__type"\s*:\s*"(?:[\w.]*#)?([\w.]+)')
_ERROR_MESSAGE = re.compile(rb'"[Mm]essage"\s*:\s*"((?:[^"\\]|\\.)*)')


def _check_url(text: str, network: Network) -> str:
    target = _URL.judge(text, network)
    path = target.path.rstrip("/")
    if not _QUEUE_PATH.fullmatch(path):
        raise _URL.refusal("end it with the account's number and the queue's name")
    return target.origin + path


def _is_fifo(url: str) -> bool:
    return url.endswith(".fifo")


async def _deliver(client: Client, target: Target, request: Request, progress: Progress) -> Outcome:
    request = replace(request, body=_in_allowed_characters(request.body))
    key, beside = request.blocks.sqs, attributes(request)
    assert key
    size = len(request.body) + sum(len(f"{name}String{value}") for name, value in beside.items())
    if size > MAX_MESSAGE_BYTES:
        return Outcome(error="refused", cause="event_too_large")
    body = msgspec.json.encode(_parameters(request, beside))
    message = aws.signed_request("sqs", key, "POST", target, "/", _HEADERS, body)
    with closing(Response(aws.MAX_ANSWER_BYTES)) as response:
        await client.request(target, message, response, progress)
    answer, digest = response.body_start, md5(request.body, usedforsecurity=False).hexdigest()
    if response.successful and aws.find(_DIGEST, answer).decode() == digest:
        return Outcome(response.status_code)
    name = aws.find(_ERROR_NAME, answer).decode()
    return aws.failed(request, key, response, name, aws.find(_ERROR_MESSAGE, answer))


def _in_allowed_characters(body: bytes) -> bytes:
    """JSON can hold two characters that SQS does not allow. Escaped, they mean the same."""
    return body.replace("\ufffe".encode(), rb"\ufffe").replace("\uffff".encode(), rb"\uffff")


def _parameters(request: Request, beside: dict[str, str]) -> dict[str, Any]:
    parameters = {
        "QueueUrl": request.url,
        "MessageBody": request.body.decode(),
        "MessageAttributes": {
            name: {"DataType": "String", "StringValue": value} for name, value in beside.items()
        },
    }
    if _is_fifo(request.url):
        parameters["MessageGroupId"] = request.endpoint_id
        # The queue drops a retry of what it already has, but takes a resend.
        parameters["MessageDeduplicationId"] = f"{request.event_id}.{request.ordinal}"
    return parameters


KIND = Kind(
    check_url=_check_url,
    sender=partial(ServiceSender, _deliver),
    blocks=("sqs",),
    check_blocks=aws.check_key,
    starts_ordered=_is_fifo,
)
