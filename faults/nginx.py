"""nginx as the load balancer, set up as docs/deployment.md shows."""

import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support.postgres import find_program, free_port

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
        listen 127.0.0.1:{port};
        location / {{
            proxy_pass http://pombo;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
        }}
    }}
}}
"""
_MODULES = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"


@contextmanager
def nginx(node_ports):
    """Gives its port."""
    port = free_port()
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "nginx.conf").write_text(
            _CONFIGURATION.format(
                port=port,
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
