"""What must happen on a new connection before a message can be published: AMQP 0-9-1's opening."""

from typing import NamedTuple, TypeVar

from pamqp import commands
from pamqp.base import Frame
from pamqp.frame import marshal
from pamqp.header import ProtocolHeader

from pombo.destinations.rabbitmq.frames import MAX_FRAME_BYTES, Reply
from pombo.destinations.webhook.connection import Connection

CHANNEL = 1

Method = TypeVar("Method", bound=Frame)


class Unexpected(Exception):
    """The broker replied with something else: usually a Close, or None if it was not AMQP."""

    def __init__(self, method: Frame | None) -> None:
        self.method = method


class Login(NamedTuple):
    """Connections are pooled under this, so none serves another endpoint or an old password."""

    endpoint_id: str
    virtual_host: str
    username: str
    password: str

    async def perform(self, connection: Connection) -> None:
        async def ask(message: bytes, expected: type[Method]) -> Method:
            await connection.exchange(message, reply := Reply())
            if not isinstance(reply.method, expected):
                raise Unexpected(reply.method)
            return reply.method

        await ask(ProtocolHeader().marshal(), commands.Connection.Start)
        start_ok = commands.Connection.StartOk(
            # Without this capability, RabbitMQ answers a wrong password by hanging up.
            {"product": "Pombo", "capabilities": {"authentication_failure_close": True}},
            mechanism="PLAIN",
            response=f"\0{self.username}\0{self.password}",
        )
        tune = await ask(marshal(start_ok, 0), commands.Connection.Tune)
        frame_max = min(tune.frame_max or MAX_FRAME_BYTES, MAX_FRAME_BYTES)
        # No heartbeats: every wait has a deadline, and an idle connection is soon closed.
        tune_ok = marshal(commands.Connection.TuneOk(CHANNEL, frame_max, heartbeat=0), 0)
        open_host = marshal(commands.Connection.Open(self.virtual_host), 0)
        await ask(tune_ok + open_host, commands.Connection.OpenOk)
        await ask(marshal(commands.Channel.Open(), CHANNEL), commands.Channel.OpenOk)
        await ask(marshal(commands.Confirm.Select(), CHANNEL), commands.Confirm.SelectOk)
