"""RabbitMQ, and other brokers that speak AMQP 0-9-1 with publisher confirms."""

from functools import partial

from pamqp import commands

from pombo.destinations.kinds import Kind
from pombo.destinations.rabbitmq.publishing import MAX_NAME_BYTES, deliver, virtual_host
from pombo.destinations.services import ServiceSender, UrlForm
from pombo.destinations.webhook.settings import check_blocks
from pombo.domain.addresses import Network
from pombo.domain.records import Credentials
from pombo.domain.refusal import invalid
from pombo.domain.targets import AMQP

_URL = UrlForm("amqps://broker.example.com/vhost", "rabbitmq_url", AMQP)
_MAX_VIRTUAL_HOST_BYTES = 127


def _check_url(text: str, network: Network) -> str:
    target = _URL.judge(text, network)
    if len(virtual_host(target).encode()) > _MAX_VIRTUAL_HOST_BYTES:
        raise _URL.refusal(f"keep the virtual host to {_MAX_VIRTUAL_HOST_BYTES} bytes")
    return target.url("")


def _check_settings(given: Credentials, network: Network) -> Credentials:
    assert given.rabbitmq
    try:
        commands.Basic.Publish(exchange=given.rabbitmq.exchange)
    except ValueError:
        fix = "use up to 127 letters, digits, spaces and -_.:@#,/+"
        raise invalid("rabbitmq.exchange", fix, "rabbitmq_name") from None
    if len((given.rabbitmq.routing_key or "").encode()) > MAX_NAME_BYTES:
        fix = f"keep it to {MAX_NAME_BYTES} bytes."
        raise invalid("rabbitmq.routing_key", fix, "rabbitmq_name")
    return check_blocks(given, network)  # `tls` is as for a webhook.


KIND = Kind(
    check_url=_check_url,
    sender=partial(ServiceSender, deliver, schemes=AMQP),
    blocks=("rabbitmq", "tls"),
    check_blocks=_check_settings,
)
