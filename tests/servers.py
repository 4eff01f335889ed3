"""Test servers on loopback: clamd, MariaDB, a webhook receiver and a TCP proxy."""

import getpass
import os
import random
import shutil
import socket
import socketserver
import subprocess
import threading
import uuid
from collections import deque
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from select import select

import pytest
from sqlalchemy import URL

from tests.harness import wait_until

LOOPBACK = "127.0.0.1"
# A harmless marker that only the test signature file matches.
FAKE_VIRUS = b"MAILROOM-TEST-MARKER-NOT-A-REAL-VIRUS"
SIGNATURE_NAME = "Mailroom.Test.Marker"


def skip_missing_dependency(dependency):
    """Skip the test because `dependency` is missing.

    Fail instead in CI, where a skip would hide a coverage gap.
    """
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{dependency} is not installed")


def require_executable(name, package):
    executable_path = shutil.which(name) or shutil.which(name, path="/usr/sbin:/usr/local/sbin")
    return executable_path or skip_missing_dependency(f"{name} (Debian package {package})")


def find_free_port():
    """Return an unused port below the ephemeral range, so that it stays free while a server
    restarts.
    """
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port


class ServerProcess:
    """A server subprocess that listens on a port and logs a readiness message."""

    def __init__(self, directory):
        directory.mkdir(exist_ok=True)
        self.directory, self.address = directory, (LOOPBACK, find_free_port())

    def start_process(self, command, ready_message):
        log_path = self.directory / "output.log"
        with log_path.open("wb") as log_file:
            self.process = subprocess.Popen(command, stdout=log_file, stderr=log_file)
        wait_until(lambda: ready_message in log_path.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log_path.read_text()

    def close(self):
        self.process.kill()
        self.process.wait()


class ClamdServer(ServerProcess):
    def start_server(self, **options):
        """Start clamd with `options` as additional clamd.conf directives."""
        (self.directory / "test.ndb").write_text(f"{SIGNATURE_NAME}:0:*:{FAKE_VIRUS.hex()}\n")
        directives = {
            "Foreground": "yes",
            "TCPAddr": LOOPBACK,
            "TCPSocket": self.address[1],
            "DatabaseDirectory": self.directory,
            "TemporaryDirectory": self.directory,
            **options,
        }
        config_path = self.directory / "clamd.conf"
        config_path.write_text("".join(f"{name} {value}\n" for name, value in directives.items()))
        self.start_process(
            [require_executable("clamd", "clamav-daemon"), "-c", config_path], "Self checking"
        )
        return self

    def restart_server(self, **options):
        self.close()
        return self.start_server(**options)


@pytest.fixture
def clamd(tmp_path):
    with closing(ClamdServer(tmp_path / "clamd").start_server()) as server:
        yield server


class MariaDbServer(ServerProcess):
    def start_server(self):
        executable_path = require_executable("mariadbd", "mariadb-server")
        try:
            import pyodbc
        except ImportError:
            skip_missing_dependency("unixODBC (Debian package libodbc2)")
        self.driver = next((name for name in pyodbc.drivers() if "MariaDB" in name), None)
        if self.driver is None:
            skip_missing_dependency("MariaDB's ODBC driver (Debian package odbc-mariadb)")
        data_directory = self.directory / "data"
        data_directory.mkdir()
        options = {
            "datadir": data_directory,
            "tmpdir": self.directory,
            # Relative to the data directory, because an absolute path can exceed the socket path
            # limit.
            "socket": "socket",
            "user": getpass.getuser(),
            "bind-address": LOOPBACK,
            "port": self.address[1],
            "innodb-log-file-size": "8M",
            "innodb-flush-log-at-trx-commit": 0,
        }
        flags = [f"--{name}={value}" for name, value in options.items()]
        flags += ["--skip-grant-tables", "--skip-name-resolve", "--debug-no-sync"]
        self.start_process([executable_path, "--no-defaults", *flags], "ready for connections")
        return self

    def create_database(self, address=None):
        """Create an empty database and return its SQLAlchemy URL. `address` is an optional proxy to
        this server.
        """
        import pyodbc

        name = f"test_{uuid.uuid4().hex}"
        with closing(
            pyodbc.connect(self._format_connection_string(self.address), autocommit=True)
        ) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        connection_string = (
            f"{self._format_connection_string(address or self.address)};DATABASE={name}"
        )
        return URL.create(
            "mysql+pyodbc", query={"odbc_connect": connection_string}
        ).render_as_string()

    def _format_connection_string(self, address):
        endpoint = f"SERVER={address[0]};PORT={address[1]}"
        return f"DRIVER={{{self.driver}}};{endpoint};UID=test;CHARSET=utf8mb4;OPTION=2"


@pytest.fixture(scope="session")
def mariadb(tmp_path_factory):
    with closing(MariaDbServer(tmp_path_factory.mktemp("mariadb")).start_server()) as server:
        yield server


@pytest.fixture(params=["sqlite", "mariadb"])
def database_url(request, tmp_path):
    """A database URL, parametrized over SQLite and MariaDB."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'mailroom.db'}"
    return request.getfixturevalue("mariadb").create_database()


@contextmanager
def serve_in_background(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


@dataclass(frozen=True)
class RecordedPost:
    path: str
    headers: Message
    body: bytes

    @property
    def key(self):
        return self.headers["Idempotency-Key"]


class WebhookServer(ThreadingHTTPServer):
    """Records each POST and sends the next of `queued_responses`, or `default_response` if there is
    none.

    A response is a status code, a (status, headers, body) tuple, raw bytes to send before closing
    the connection, or a function from the post to one of these.
    """

    def __init__(self):
        super().__init__((LOOPBACK, 0), _WebhookHandler)
        self.url = f"http://{LOOPBACK}:{self.server_port}/hook"
        self.posts, self.queued_responses, self.default_response = [], deque(), 200


class _WebhookHandler(BaseHTTPRequestHandler):
    def handle(self):
        # The client may be killed at any time.
        with suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        length = int(self.headers.get("Content-Length", -1))
        post = RecordedPost(self.path, self.headers, self.rfile.read(length))
        if len(post.body) != length:
            return
        self.server.posts.append(post)
        response = (
            self.server.queued_responses.popleft()
            if self.server.queued_responses
            else self.server.default_response
        )
        response = response(post) if callable(response) else response
        if isinstance(response, bytes):
            self.wfile.write(response)
            return
        status, headers, body = (response, {}, b"") if isinstance(response, int) else response
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def webhook():
    with serve_in_background(WebhookServer()) as server:
        yield server


class TcpProxy(socketserver.ThreadingTCPServer):
    """A TCP proxy to `target`.

    While `is_up` is False, it closes each connection that carries data.
    """

    def __init__(self, target):
        super().__init__((LOOPBACK, 0), None)
        self.target, self.address, self.is_up = target, self.server_address, True

    def finish_request(self, request, _):
        with suppress(OSError), socket.create_connection(self.target) as upstream:
            peers = {request: upstream, upstream: request}
            for peer_socket in peers:
                peer_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                (readable_socket, *_), _, _ = select(peers, [], [])
                if not (data := readable_socket.recv(65536)) or not self.is_up:
                    return
                peers[readable_socket].sendall(data)


@pytest.fixture
def proxy_factory():
    with ExitStack() as stack:
        yield lambda address: stack.enter_context(serve_in_background(TcpProxy(address)))
