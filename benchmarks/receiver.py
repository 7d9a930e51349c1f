"""The HTTPS receiver: nginx, whose access log is the record of what arrived and when."""

import asyncio
import re
import secrets
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import trustme

from tests.support.certificates import client_tls, private_authority
from tests.support.postgres import free_port

IDLE_S = 5  # As in Apache and Node.js.

_CONFIG = """
load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
daemon off;
master_process off;
pid nginx.pid;
error_log error.log;
worker_rlimit_nofile 19000;
events { worker_connections 18000; }
http {
    log_format arrivals '$msec $request_time $http_webhook_id $uri';
    access_log arrivals.log arrivals buffer=256k flush=100ms;
    client_max_body_size 2m;
    client_body_buffer_size 2m;
    keepalive_requests 100000000;
    keepalive_timeout 300s;
    ssl_protocols TLSv1.2 TLSv1.3;
    log_format handshakes '$ssl_session_reused';
    map $connection_requests $first_request { 1 1; default 0; }
    server {
        listen 127.0.0.1:HOSTS ssl backlog=8192;
        include hosts.conf;
        keepalive_timeout IDLE_S;
    }
    server {
        listen 127.0.0.1:UNRESUMED ssl backlog=8192;
        include hosts.conf;
        keepalive_timeout 0;
        ssl_session_tickets off;
        ssl_session_cache off;
    }
    server {
        listen 127.0.0.1:MUTUAL ssl backlog=8192;
        ssl_certificate CERTIFICATES/server.pem;
        ssl_certificate_key CERTIFICATES/server.pem;
        ssl_client_certificate SCRATCH/clients.pem;
        ssl_verify_client on;
        error_page 495 496 = /refused;
        location /mutual/ { return 200 ok; }
        location /refused { access_log off; return 403; }
    }
    server {
        listen 127.0.0.1:PORT ssl backlog=8192;
        ssl_certificate CERTIFICATES/server.pem;
        ssl_certificate_key CERTIFICATES/server.pem;
        location /ok/ { return 200 ok; }
        location /token/ { access_log off; return 200 '{"access_token": "TOKEN"}'; }
        location /bearer/ {
            if ($http_authorization != "Bearer TOKEN") { access_log off; return 401; }
            return 200 ok;
        }
        location /read/ { echo_read_request_body; echo ok; }
        location /close/ { keepalive_timeout 0; return 200 ok; }
        location /slow/ { echo_sleep 1; echo ok; }
        location /outage/ {
            if (-f SCRATCH/outage) { access_log off; return 503; }
            return 200 ok;
        }
        location /hang/ { access_log off; echo_sleep 30; echo late; }
    }
}
"""
_HOSTS_CONFIG = """
ssl_certificate CERTIFICATES/hosts.pem;
ssl_certificate_key CERTIFICATES/hosts.pem;
access_log arrivals.log arrivals buffer=256k flush=100ms;
access_log handshakes.log handshakes buffer=4k flush=100ms if=$first_request;
return 200 ok;
"""


def make_certificates(directory):
    """Kept between runs, because a peer has to trust ca.pem before it starts."""
    if not (directory / "hosts.pem").exists():
        directory.mkdir(parents=True, exist_ok=True)
        authority = trustme.CA()
        server = authority.issue_cert("127.0.0.1", "*.bench.localhost")
        server.private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
        # The hosts of the cold workloads have RSA keys of 2,048 bits, and an intermediate.
        rsa = {"key_type": trustme.KeyType.RSA}
        root = trustme.CA(**rsa)
        (directory / "ca.pem").write_bytes(authority.cert_pem.bytes() + root.cert_pem.bytes())
        hosts = root.create_child_ca(**rsa).issue_cert("*.bench.test", **rsa)
        hosts.private_key_and_cert_chain_pem.write_to_path(directory / "hosts.pem")
    return directory / "ca.pem"


class Receiver:
    def __init__(self, ports, log, handshakes, client_tls):
        self.client_tls = client_tls  # The `tls` block that the kind `mutual` requires.
        self._ports, self._log, self._handshakes, self._partial = ports, log, handshakes, b""

    def url(self, kind="ok", number=0, host="127.0.0.1"):
        return f"https://{host}:{self._ports.get(kind, self._ports['ok'])}/{kind}/{number}"

    def new_handshakes(self):
        """Whether each was resumed, for the kinds `host` and `unresumed`, since the last call."""
        return [line == b"r" for line in self._handshakes.read().split()]

    @contextmanager
    def outage(self):
        """Meanwhile the URLs of the kind `outage` answer 503, and record no arrival."""
        marker = Path(self._log.name).with_name("outage")
        marker.touch()
        yield
        marker.unlink()

    def new_lines(self):
        *lines, self._partial = (self._partial + self._log.read()).split(b"\n")
        return lines

    async def collect(self, event_ids, copies=1, patience_s=30):
        """When each of these events reached each of its endpoints, as {(id, path): time}.

        It gives up on the rest once none of them has arrived for `patience_s`.
        """
        wanted, arrived, progress = {each.encode() for each in event_ids}, {}, time.time()
        while len(arrived) < len(wanted) * copies and time.time() < progress + patience_s:
            await asyncio.sleep(0.1)
            before = len(arrived)
            for line in self.new_lines():
                ended, took, event_id, path = line.split()
                if event_id in wanted:
                    arrived.setdefault((event_id.decode(), path), float(ended) - float(took))
            progress = time.time() if len(arrived) > before else progress
        return arrived


@contextmanager
def receiving(certificates, scratch):
    ports = {kind: free_port() for kind in ("ok", "host", "unresumed", "mutual")}
    home = Path(scratch)
    private_authority().cert_pem.write_to_path(home / "clients.pem")
    values = {
        "PORT": ports["ok"],
        "HOSTS": ports["host"],
        "UNRESUMED": ports["unresumed"],
        "MUTUAL": ports["mutual"],
        "TOKEN": secrets.token_urlsafe(1536),
        "IDLE_S": IDLE_S,
        "CERTIFICATES": certificates.resolve(),
        "SCRATCH": home,
    }
    for name, config in ("nginx.conf", _CONFIG), ("hosts.conf", _HOSTS_CONFIG):
        (home / name).write_text(re.sub("|".join(values), lambda m: str(values[m[0]]), config))
    (home / "arrivals.log").touch()
    (home / "handshakes.log").touch()
    command = ["nginx", "-p", home, "-c", "nginx.conf", "-e", "error.log"]
    with (
        subprocess.Popen(command) as nginx,
        (home / "arrivals.log").open("rb") as log,
        (home / "handshakes.log").open("rb") as handshakes,
    ):
        try:
            while not (home / "nginx.pid").exists():
                assert nginx.poll() is None, "nginx did not start"
                time.sleep(0.05)
            yield Receiver(ports, log, handshakes, client_tls())
        finally:
            nginx.kill()
