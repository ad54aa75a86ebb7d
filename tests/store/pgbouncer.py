"""Debian's PgBouncer, in transaction mode, before a test's PostgreSQL database."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import make_url

PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


@contextmanager
def pooled(database_url, **settings):
    """Gives the pooler's URL. Each transaction gets another session, and a fresh one at that."""
    url = make_url(database_url)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users").write_text(f'"{url.username}" "{url.password}"\n')
        settings = {
            "listen_addr": "127.0.0.1",
            "listen_port": port,
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": Path(folder, "users"),
            "pool_mode": "transaction",
            "default_pool_size": 2,
            "query_wait_timeout": 20,
            "server_round_robin": 1,
            "server_reset_query_always": 1,
            "log_connections": 0,
            "log_disconnections": 0,
        } | settings
        lines = ["[databases]", f"* = host={url.host} port={url.port}", "[pgbouncer]"]
        lines += (f"{key} = {value}" for key, value in settings.items())
        (ini := Path(folder, "pgbouncer.ini")).write_text("\n".join(lines))
        # It refuses to run as root.
        user = ["--user", "nobody"] * (os.getuid() == 0)
        with subprocess.Popen([PGBOUNCER, *user, ini], stderr=subprocess.PIPE, text=True) as pooler:
            try:
                assert any("process up" in line for line in pooler.stderr)
                yield url.set(port=port).render_as_string(hide_password=False)
            finally:
                pooler.kill()
