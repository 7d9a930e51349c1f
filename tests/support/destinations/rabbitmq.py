"""A RabbitMQ node from the system's package. It is read with pika, which Pombo does not use."""

import warnings
from contextlib import contextmanager

import pika
from pika.exceptions import AMQPError

from tests.support.destinations.server import Message, Server
from tests.support.postgres import free_port
from tests.support.programs import program
from tests.support.receiver import authority

LOGIN = {"username": "publisher", "password": "only/tests@use:th1s"}


class RabbitMq(Server):
    def start(self):
        server = program("rabbitmq-server", "/usr/lib/rabbitmq/bin")
        self.port, self.tls_port, names_port = free_port(), free_port(), free_port()
        self.url, here = f"amqp://127.0.0.1:{self.port}/", self.directory
        certificate = authority().issue_cert("h.test", "127.0.0.1")
        certificate.private_key_and_cert_chain_pem.write_to_path(str(here / "server.pem"))
        (here / "rabbitmq.conf").write_text(f"""
            listeners.tcp.1 = 127.0.0.1:{self.port}
            listeners.ssl.1 = 127.0.0.1:{self.tls_port}
            distribution.listener.interface = 127.0.0.1
            ssl_options.certfile = {here}/server.pem
            ssl_options.keyfile = {here}/server.pem
            default_user = {LOGIN["username"]}
            default_pass = {LOGIN["password"]}
        """)
        # The node opens a socket for syslog whether or not it logs there.
        syslog = "[{syslog, [{protocol, {rfc3164, udp, [{ip, {127,0,0,1}}]}}]}]."
        (here / "advanced.config").write_text(syslog)
        (here / "plugins").write_text("[].")
        # Erlang's name server is started here, or the node would leave one of its own running.
        names = {"ERL_EPMD_PORT": names_port, "ERL_EPMD_ADDRESS": "127.0.0.1"}
        self.spawn("epmd", **names)
        self.spawn(
            server,
            **names,
            RABBITMQ_NODENAME="tests@localhost",
            RABBITMQ_DIST_PORT=free_port(),
            RABBITMQ_CONF_ENV_FILE=here / "none",
            RABBITMQ_CONFIG_FILE=here / "rabbitmq.conf",
            RABBITMQ_ADVANCED_CONFIG_FILE=here / "advanced.config",
            RABBITMQ_ENABLED_PLUGINS_FILE=here / "plugins",
            RABBITMQ_MNESIA_BASE=here,
            RABBITMQ_LOG_BASE=here,
            # Idle schedulers sleep at once, where they would spin.
            RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS="+sbwt none +sbwtdcpu none +sbwtdio none",
        )
        self.once_ready(lambda: self.create("ready"), (AMQPError,))

    @contextmanager
    def channel(self):
        login = pika.PlainCredentials(**LOGIN)
        address = pika.ConnectionParameters("127.0.0.1", self.port, credentials=login)
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            connection = pika.BlockingConnection(address)  # Its successor runs a thread.
        with connection:
            yield connection.channel()

    def create(self, name, **arguments):
        with self.channel() as channel:
            channel.queue_declare(name, durable=True, arguments=arguments)
        return {"kind": "rabbitmq", "url": self.url, "rabbitmq": LOGIN | {"routing_key": name}}

    def count(self, name):
        with self.channel() as channel:
            return channel.queue_declare(name, passive=True).method.message_count

    def read(self, name):
        found = []
        with self.channel() as channel:
            while (got := channel.basic_get(name, auto_ack=True))[0]:
                found.append(Message(got[2], got[1].headers))
        return found
