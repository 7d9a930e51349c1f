"""nginx as the load balancer and HTTPS proxy, set up as docs/deployment.md shows."""

import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.postgres import find_program, free_port
from tests.support.receiver import authority

_CONFIGURATION = """
daemon off;
master_process off;
pid pid;
events {{}}
http {{
    access_log off;
    {temporary_paths}
    upstream pombo {{
        {servers}
        keepalive 32;
    }}
    server {{
        listen 127.0.0.1:{port} {tls};
        location {path}/ {{
            proxy_pass http://pombo{slash};
            proxy_http_version 1.1;
            proxy_set_header Connection "";
        }}
    }}
}}
"""
_TLS = "ssl; ssl_certificate server.pem; ssl_certificate_key server.pem"
_MODULES = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"


@contextmanager
def nginx(node_ports, port=None, https=False, path=""):
    """Gives its port. With a `path`, it serves the nodes under that, and strips it."""
    port = port or free_port()
    with tempfile.TemporaryDirectory() as directory:
        certificate = authority().issue_cert("127.0.0.1").private_key_and_cert_chain_pem
        certificate.write_to_path(str(Path(directory, "server.pem")))
        Path(directory, "nginx.conf").write_text(
            _CONFIGURATION.format(
                port=port,
                tls=_TLS if https else "",
                path=path,
                slash="/" if path else "",
                servers="".join(f"server 127.0.0.1:{each} max_fails=0;" for each in node_ports),
                temporary_paths="".join(f"{module}_temp_path .;" for module in _MODULES),
            )
        )
        command = [find_program("nginx"), "-p", directory, "-c", "nginx.conf", "-e", "error.log"]
        with subprocess.Popen(command) as process:
            try:
                while process.poll() is None:
                    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                        break
                    time.sleep(0.01)
                yield port
            finally:
                process.kill()
