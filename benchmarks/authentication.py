"""`single` again, with endpoints that present a client certificate or fetch an OAuth2 token."""

from benchmarks.measure import send_each_once
from benchmarks.workloads import events, rate_workload, thousand


async def _set_up(system, receiver, kind, **blocks):
    requests = events(system, await thousand(system, receiver, kind, **blocks))
    await send_each_once(system, receiver, requests)
    return requests, {}


@rate_workload("tls")
def mutual_tls(system, receiver):
    """`single`, where each endpoint has a client certificate, and so connections of its own"""
    return _set_up(system, receiver, "mutual", tls=receiver.client_tls)


@rate_workload("oauth2")
def oauth2(system, receiver):
    """`single`, where each endpoint has a token of 2 KiB"""
    settings = {"token_url": receiver.url("token"), "client_id": "id", "client_secret": "secret"}
    return _set_up(system, receiver, "bearer", oauth2=settings)
