"""Real servers for the kinds of endpoint, each private, on loopback, and slow to start.

with RabbitMq() as server:
    fields = server.create("orders")    # a new queue or folder, and an endpoint's fields for it
    ...
    server.read("orders")               # the messages that have arrived, oldest first
"""

from tests.support.destinations.aws import Moto, SeaweedFs
from tests.support.destinations.rabbitmq import RabbitMq

SERVERS = {"sqs": Moto, "s3": SeaweedFs, "rabbitmq": RabbitMq}
