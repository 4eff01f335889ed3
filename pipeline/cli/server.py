"""Run a host and the review app on loopback until a signal is received."""

import logging
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import quote
from wsgiref.types import WSGIApplication

from werkzeug.serving import BaseWSGIServer, make_server

from pipeline.cli.terminal import print_warning
from pipeline.hosts.host import Host
from pipeline.worker import regrouping, sweep, triggers
from shared.errors import MisconfiguredError

DEFAULT_PORT = 8765


def serve_until_stopped(host: Host, port: int | None) -> int:
    server = _create_server(_create_web_app(host), port)
    threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
    try:
        host.start_workers()
        if not host.azurite:
            # On Azurite, the app's timer triggers run these tasks.
            host.threads.start_periodic_task(1, lambda: sweep.run_sweep(host.services))
            host.threads.start_periodic_task(10, triggers.handle_audit_timer)
            host.threads.start_loop(lambda: _run_regrouping(host))
        if not host.services.scanner:
            print_warning("Nothing is scanned for viruses. Set MAILROOM_CLAMD to scan with ClamAV.")
        token = quote(host.services.settings.review_token or "", safe="", errors="replace")
        sign_in_url = f"http://127.0.0.1:{server.port}/?token={token}"
        print_warning(f"The review app is at {sign_in_url} (Ctrl-C stops it).")
        while True:
            host.check_azurite()
            time.sleep(0.5)
    except KeyboardInterrupt:
        return 0
    finally:
        server.shutdown()


def _run_regrouping(host: Host) -> float:
    """Return the seconds until the next call, which is soon if work is left."""
    started_at = time.monotonic()
    if regrouping.run_regrouping(host.services, regrouping.TIMEOUT_SECONDS):
        return min(1 + 2 * (time.monotonic() - started_at), 10)
    return 0.5


def _create_web_app(host: Host) -> WSGIApplication:
    if host.azurite:
        from pipeline.hosts.functions_emulator import dispatch_http_request

        return dispatch_http_request
    from pipeline.web.app import create_app

    return create_app(host.services)


def _create_server(app: WSGIApplication, port: int | None) -> BaseWSGIServer:
    # Disable the access log, which would contain search queries.
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    for candidate_port in (DEFAULT_PORT, 0) if port is None else (port,):
        with (
            suppress(OSError),
            socket.create_server(("127.0.0.1", candidate_port)) as listening_socket,
        ):
            bound_port = listening_socket.getsockname()[1]
            return make_server(
                "127.0.0.1", bound_port, app, threaded=True, fd=listening_socket.fileno()
            )
    raise MisconfiguredError(f"Port {port} is in use. Free it, or give another --port.")
