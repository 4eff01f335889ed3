"""`mailroom serve`: run the Functions app against Azurite until SIGINT or SIGTERM."""

from argparse import Namespace

from pipeline.cli.master_data_option import load_master_data
from pipeline.cli.server import serve_until_stopped
from pipeline.cli.terminal import print_warning
from pipeline.cli.unknown_settings import warn_about_unknown_settings
from pipeline.hosts.host import open_host


def main(options: Namespace) -> int:
    options.azurite = True
    options.ports = (options.blob_port, options.queue_port, options.table_port)
    warn_about_unknown_settings()
    with open_host(options, create=True) as host:
        assert host.azurite
        ports = ", ".join(f"{name} {port}" for name, port in host.azurite.ports.items())
        print_warning(
            f"Azurite is on 127.0.0.1 ({ports}). Drop files in its incoming-files container."
        )
        load_master_data(host, options)
        return serve_until_stopped(host, options.port)
