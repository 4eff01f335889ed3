"""`mailroom doctor`: check the pipeline's dependencies and suggest a fix for each problem."""

from argparse import Namespace
from dataclasses import asdict

from pipeline.cli.diagnostics import run_all_checks
from pipeline.cli.terminal import print_json, print_message
from pipeline.hosts.data_directory import DataDirectory

_STATUS_STYLES = {"warning": "yellow", "problem": "red"}


def main(options: Namespace) -> int:
    data_directory = None if options.remote else DataDirectory(options.data.expanduser().absolute())
    is_healthy = True
    for name, result in run_all_checks(data_directory):
        is_healthy &= result.status != "problem"
        if options.json:
            print_json({"check": name, **asdict(result)})
            continue
        print_message(
            f"{result.status:<8} {name}: {result.detail}", _STATUS_STYLES.get(result.status)
        )
        if result.fix:
            print_message(f"{'':<8} Fix: {result.fix}")
    return 0 if is_healthy else 1
