"""A new endpoint of each kind, for tests that send nothing. Every secret starts with CANARY."""

KEY = {"access_key_id": "KEYID7Q2M4X8Z1", "secret_access_key": "CANARY/secret+9fK2mQ7"}
LOGIN = {"username": "publisher", "password": "CANARY-9fK2mQ7"}
QUEUE = "https://h.test/123456789012/orders"
BROKER = "amqps://h.test/shop"

EXAMPLES = {
    "sqs": {"kind": "sqs", "url": QUEUE, "sqs": KEY},
    "s3": {"kind": "s3", "url": "https://h.test/bucket/events/", "s3": KEY},
    "rabbitmq": {"kind": "rabbitmq", "url": BROKER, "rabbitmq": LOGIN},
}
