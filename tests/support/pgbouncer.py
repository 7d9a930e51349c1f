"""PgBouncer in transaction mode, in front of a throwaway PostgreSQL."""

import shutil
import subprocess
from contextlib import contextmanager

from tests.support.postgres import AS_USER, find_program, free_port, server_directory

_CONFIGURATION = """
[databases]
* = host=127.0.0.1 port={server_port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = trust
auth_file = users
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
log_connections = 0
log_disconnections = 0
"""


@contextmanager
def pgbouncer(postgres):
    """Gives its port. Its pool is small and rotates, so clients keep changing servers."""
    directory, port = server_directory(), free_port()
    (directory / "users").write_text('"pombo" ""\n')
    (directory / "ini").write_text(_CONFIGURATION.format(server_port=postgres.port, port=port))
    command = [find_program("pgbouncer"), "ini"]
    with subprocess.Popen(
        command, cwd=directory, stderr=subprocess.PIPE, text=True, **AS_USER
    ) as process:
        try:
            assert any("process up" in line for line in process.stderr)
            yield port
        finally:
            process.kill()
            shutil.rmtree(directory)
