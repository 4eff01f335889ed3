"""`mailroom review`: serve the review web app on loopback, with workers to process decisions."""

from argparse import Namespace

from pipeline.cli.master_data_option import load_master_data
from pipeline.cli.server import serve_until_stopped
from pipeline.cli.unknown_settings import warn_about_unknown_settings
from pipeline.hosts.host import open_host


def main(options: Namespace) -> int:
    warn_about_unknown_settings()
    with open_host(options, create=True) as host:
        load_master_data(host, options)
        return serve_until_stopped(host, options.port)
