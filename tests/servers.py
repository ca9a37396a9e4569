"""A real PostgreSQL server on loopback, in a folder that goes when it stops."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple


def postgres_programs():
    """The folder of initdb and pg_ctl, which Debian keeps off the PATH, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


class Server(NamedTuple):
    address: str  # It has a password that was made for this run.
    start: Callable[[], None]
    crash: Callable[[], None]

    def database(self):
        """The address of a new, empty one."""
        import psycopg

        with psycopg.connect(self.address, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {(name := 'test_' + secrets.token_hex(6))}")
        return f"{self.address.rpartition('/')[0]}/{name}"


@contextmanager
def postgres_server(programs, synced=False):
    """One that isn't ``synced`` survives its own crash, but not the machine's."""
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:

        def run(program, *arguments):
            command = [programs / program, "-D", f"{folder}/data", *arguments]
            done = subprocess.run(command, user=user, cwd=folder, timeout=120, capture_output=True, text=True)
            assert not done.returncode, done.stderr

        def start():
            settings = f"-h 127.0.0.1 -p {port} -k '' -c fsync={synced} -c jit=off -c timezone=America/New_York"
            run("pg_ctl", "start", "-w", "-l", "log", "-o", settings)

        def crash():
            if Path(folder, "data", "postmaster.pid").exists():
                run("pg_ctl", "stop", "-m", "immediate")

        Path(folder, "password").write_text(password := secrets.token_hex(12))
        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "suite", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--locale=C", "-N")
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        start()
        try:
            yield Server(f"postgresql://suite:{password}@127.0.0.1:{port}/postgres", start, crash)
        finally:
            crash()
