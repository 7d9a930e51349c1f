"""moto stands in for SQS, and SeaweedFS is a real store that speaks S3's protocol."""

import json
import sys
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.destinations.server import Message, Server
from tests.support.postgres import free_port
from tests.support.programs import program

KEY = {
    "access_key_id": "TESTKEYID7Q2M4X8Z1B5",
    "secret_access_key": "Zq8/only+tests/use+this/0K3y9Wv1",
}
BUCKET = "events"

_NOT_READY = (BotoCoreError, ClientError)


def _client(service, url, key):
    """With a key and a region given, boto3 looks for neither."""
    return boto3.Session(*key.values(), region_name="us-east-1").client(
        service, endpoint_url=url, config=Config(proxies={}, retries={"total_max_attempts": 1})
    )


class Moto(Server):
    """With `checks_keys` it verifies each request's signature, which makes it slower."""

    def __init__(self, checks_keys=False):
        super().__init__()
        self._checks_keys = checks_keys

    def start(self):
        port = free_port()
        self.url, self.key = f"http://127.0.0.1:{port}", KEY
        # The first three calls go unchecked. They are the ones that make the key.
        checking = {"INITIAL_NO_AUTH_ACTION_COUNT": 3} if self._checks_keys else {}
        command = sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", port
        self.spawn(*command, AWS_EC2_METADATA_DISABLED="true", **checking)
        if self._checks_keys:
            self.key = self._make_key()
        self.client = _client("sqs", self.url, self.key)
        self.once_ready(self.client.list_queues, _NOT_READY)

    def _make_key(self):
        iam, allowed = _client("iam", self.url, KEY), {"Action": "sqs:*", "Resource": "*"}
        policy = {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", **allowed}]}
        self.once_ready(lambda: iam.create_user(UserName="t"), _NOT_READY)
        iam.put_user_policy(UserName="t", PolicyName="t", PolicyDocument=json.dumps(policy))
        made = iam.create_access_key(UserName="t")["AccessKey"]
        return {"access_key_id": made["AccessKeyId"], "secret_access_key": made["SecretAccessKey"]}

    def create(self, name):
        fifo = {"FifoQueue": "true"} if name.endswith(".fifo") else {}
        self.client.create_queue(QueueName=name, Attributes=fifo)
        return {"kind": "sqs", "url": self._url_of(name), "sqs": self.key}

    def read(self, name):
        queue, found = {"QueueUrl": self._url_of(name)}, []
        asked = {"MaxNumberOfMessages": 10, "MessageAttributeNames": ["All"]}
        while batch := self.client.receive_message(**queue, **asked).get("Messages"):
            for each in batch:
                beside = {k: v["StringValue"] for k, v in each["MessageAttributes"].items()}
                found.append(Message(each["Body"].encode(), beside))
            done = [{"Id": m["MessageId"], "ReceiptHandle": m["ReceiptHandle"]} for m in batch]
            self.client.delete_message_batch(**queue, Entries=done)
        return found

    def count(self, name):
        asked = {"QueueUrl": self._url_of(name), "AttributeNames": ["ApproximateNumberOfMessages"]}
        [number] = self.client.get_queue_attributes(**asked)["Attributes"].values()
        return int(number)

    def _url_of(self, name):
        return f"{self.url}/123456789012/{name}"


class SeaweedFs(Server):
    def start(self):
        parts = "master", "volume", "filer", "s3"
        ports = {f"{part}.port{api}": free_port() for part in parts for api in ("", ".grpc")}
        key = dict(zip(("accessKey", "secretKey"), KEY.values(), strict=True))
        user = {
            "name": "tests",
            "credentials": [key],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (self.directory / "s3.json").write_text(json.dumps({"identities": [user]}))
        flags = ports | {
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "dir": self.directory,
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 256,
            "volume.max": 32,
            "volume.minFreeSpace": "10MiB",
            "filer.localSocket": self.directory / "filer.sock",
            "s3": "true",
            "s3.config": self.directory / "s3.json",
            "s3.port.iceberg": 0,
            "s3.localSocket": self.directory / "s3.sock",
        }
        self.callback(_remove_sockets, ports.values())
        arguments = [f"-{name}={value}" for name, value in flags.items()]
        # While it adds volumes it takes no writes, and by default it adds seven at a time.
        self.spawn(program("weed"), "server", *arguments, WEED_MASTER_VOLUME_GROWTH_COPY_1=1)
        self.url = f"http://127.0.0.1:{ports['s3.port']}"
        self.client = _client("s3", self.url, KEY)
        self.once_ready(lambda: self.client.create_bucket(Bucket=BUCKET), _NOT_READY)
        first = {"Bucket": BUCKET, "Key": "ready", "Body": b"x" * 10_000}
        for _ in range(2):  # The first can slip in before a pause of some seconds.
            self.once_ready(lambda: self.client.put_object(**first), _NOT_READY)

    def create(self, name):
        return {"kind": "s3", "url": f"{self.url}/{BUCKET}/{name}", "s3": KEY}

    def count(self, name):
        return len(self.keys(name))

    def keys(self, name):
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=BUCKET, Prefix=f"{name}/"
        )
        return [each["Key"] for page in pages for each in page.get("Contents", ())]

    def read(self, name):
        objects = (self.client.get_object(Bucket=BUCKET, Key=key) for key in self.keys(name))
        return [
            Message(each["Body"].read(), {k.lower(): v for k, v in each["Metadata"].items()})
            for each in objects
        ]


def _remove_sockets(ports):
    """SeaweedFS makes one for each part, in a place that cannot be set."""
    for port in ports:
        for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
            path.unlink()
