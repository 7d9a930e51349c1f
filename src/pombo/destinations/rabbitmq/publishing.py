"""One attempt: publish a persistent message, and wait for the broker to confirm it.

A connection carries one message at a time, so a confirmation or a return can only be for that one.
"""

from datetime import UTC, datetime
from urllib.parse import unquote

from pamqp import commands
from pamqp.base import Frame
from pamqp.body import ContentBody
from pamqp.frame import FrameTypes, marshal
from pamqp.header import ContentHeader

from pombo.destinations.rabbitmq.frames import BODY_PIECE_BYTES, Reply
from pombo.destinations.rabbitmq.login import CHANNEL, Login, Unexpected
from pombo.destinations.services import attributes
from pombo.destinations.webhook import Request
from pombo.destinations.webhook.client import Client
from pombo.destinations.webhook.failure import Progress
from pombo.destinations.webhook.request import masker_of
from pombo.destinations.webhook.tls import OwnTls
from pombo.domain.causes import with_detail
from pombo.domain.outcome import Outcome
from pombo.domain.targets import Target
from pombo.models import AttemptError, RabbitMq

MAX_NAME_BYTES = 255  # Of a short string, such as a routing key.

_PERSISTENT = 2
# A missing exchange (404) is not `gone`, because consumers often declare theirs when they start.
_MEANINGS: dict[int | None, AttemptError] = {
    403: "credentials_wrong",
    404: "refused",
    406: "refused",
    530: "credentials_wrong",
}


def virtual_host(target: Target) -> str:
    return unquote(target.path[1:]) or "/"


async def deliver(client: Client, target: Target, request: Request, progress: Progress) -> Outcome:
    settings, tls = request.blocks.rabbitmq, request.blocks.tls
    assert settings
    message = _encode(request, settings)
    reply = Reply(len(message))
    login = Login(request.endpoint_id, virtual_host(target), settings.username, settings.password)
    own = OwnTls(request.endpoint_id, tls) if tls else None
    try:
        await client.request(target, message, reply, progress, own, login)
    except Unexpected as unexpected:
        return _failed(request, unexpected.method)
    if reply.successful:
        return Outcome()
    if reply.returned:
        return Outcome(error="refused", cause="unroutable")
    return _failed(request, reply.method)


def _encode(request: Request, settings: RabbitMq) -> bytes:
    body, event_type = request.body, request.event_type[:MAX_NAME_BYTES]
    properties = commands.Basic.Properties(
        content_type="application/json",
        headers={**attributes(request)},
        delivery_mode=_PERSISTENT,
        message_id=request.event_id,
        timestamp=datetime.fromtimestamp(request.timestamp_s, UTC),
        message_type=event_type,
    )
    routing_key = settings.routing_key or event_type
    frames: list[FrameTypes] = [
        # Unless it is mandatory, a message that no queue takes is confirmed and dropped.
        commands.Basic.Publish(exchange=settings.exchange, routing_key=routing_key, mandatory=True),
        ContentHeader(body_size=len(body), properties=properties),
    ]
    for start in range(0, len(body), BODY_PIECE_BYTES):
        frames.append(ContentBody(body[start : start + BODY_PIECE_BYTES]))
    return b"".join([marshal(each, CHANNEL) for each in frames])


def _failed(request: Request, method: Frame | None) -> Outcome:
    if isinstance(method, commands.Basic.Nack):
        return Outcome(error="try_again", cause="not_confirmed")
    if not isinstance(method, commands.Connection.Close | commands.Channel.Close):
        return Outcome(error="invalid_response", cause="not_the_service")
    text = str(method.reply_text or "")
    # RabbitMQ gives the code for a forbidden virtual host when it only has too many connections.
    is_full = "connection limit" in text
    return Outcome(
        error="try_again" if is_full else _MEANINGS.get(method.reply_code, "try_again"),
        excerpt=masker_of(request).excerpt(text.encode()),
        cause=with_detail("service_error", method.reply_code),
    )
