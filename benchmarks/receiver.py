"""The HTTPS receiver: nginx, whose access log is the record of what arrived and when."""

import asyncio
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import trustme

from tests.support.postgres import free_port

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
    server {
        listen 127.0.0.1:PORT ssl backlog=8192;
        ssl_certificate CERTIFICATES/server.pem;
        ssl_certificate_key CERTIFICATES/server.pem;
        ssl_protocols TLSv1.2 TLSv1.3;
        location /ok/ { return 200 ok; }
        location /read/ { echo_read_request_body; echo ok; }
        location /close/ { keepalive_timeout 0; return 200 ok; }
        location /slow/ { echo_sleep 1; echo ok; }
        location /outage/ {
            if (-f SCRATCH/outage) { access_log off; return 503; }
            return 200 ok;
        }
        location /hang/ { access_log off; echo_sleep 15; echo late; }
    }
}
"""


def make_certificates(directory):
    """Kept between runs, because a peer has to trust ca.pem before it starts."""
    if not (directory / "ca.pem").exists():
        directory.mkdir(parents=True, exist_ok=True)
        authority = trustme.CA()
        server = authority.issue_cert("127.0.0.1", "*.bench.localhost")
        server.private_key_and_cert_chain_pem.write_to_path(directory / "server.pem")
        authority.cert_pem.write_to_path(directory / "ca.pem")
    return directory / "ca.pem"


class Receiver:
    def __init__(self, port, log):
        self.port, self._log, self._partial = port, log, b""

    def url(self, kind="ok", number=0, host="127.0.0.1"):
        return f"https://{host}:{self.port}/{kind}/{number}"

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
    port, home = free_port(), Path(scratch)
    config = _CONFIG.replace("PORT", str(port)).replace("CERTIFICATES", str(certificates.resolve()))
    (home / "nginx.conf").write_text(config.replace("SCRATCH", str(home)))
    (home / "arrivals.log").touch()
    command = ["nginx", "-p", home, "-c", "nginx.conf", "-e", "error.log"]
    with subprocess.Popen(command) as nginx, (home / "arrivals.log").open("rb") as log:
        try:
            while not (home / "nginx.pid").exists():
                assert nginx.poll() is None, "nginx did not start"
                time.sleep(0.05)
            yield Receiver(port, log)
        finally:
            nginx.kill()
