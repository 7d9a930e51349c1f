"""The sender a team would write in an afternoon: FastAPI, Celery, Redis and requests.

It signs and retries, and keeps no history.
"""

import json
import os
import uuid
from datetime import UTC, datetime

import redis
import requests
from celery import Celery
from fastapi import FastAPI, Request
from standardwebhooks import Webhook
from starlette.concurrency import run_in_threadpool

REDIS_URL = os.environ["BASELINE_REDIS"]

api = FastAPI()
queue = Celery(broker=REDIS_URL)
queue.conf.update(task_acks_late=True, task_ignore_result=True, worker_prefetch_multiplier=16)
store = redis.Redis.from_url(REDIS_URL)
session = requests.Session()
session.trust_env = False
session.verify = os.environ["BASELINE_CA"]


@api.post("/accounts/{account}/endpoints")
def add_endpoint(account: str, endpoint: dict):
    return {"count": store.rpush(account, json.dumps([endpoint["url"], uuid.uuid4().hex]))}


@api.post("/accounts/{account}/events", status_code=202)
async def publish(account: str, request: Request):
    event_id, body = uuid.uuid4().hex, (await request.body()).decode()

    def enqueue():
        for endpoint in store.lrange(account, 0, -1):
            deliver.delay(*json.loads(endpoint), event_id, body)

    await run_in_threadpool(enqueue)
    return {"id": event_id}


@queue.task(autoretry_for=(requests.RequestException,), retry_backoff=60, max_retries=5)
def deliver(url, secret, event_id, body):
    now = datetime.now(UTC)
    headers = {
        "content-type": "application/json",
        "webhook-id": event_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Webhook(secret).sign(event_id, now, body),
    }
    session.post(url, body.encode(), headers=headers, timeout=10).raise_for_status()
