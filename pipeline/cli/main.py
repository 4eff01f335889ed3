"""The `mailroom` entry point: argument parsing, and one-line messages for known errors."""

import argparse
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from shared.errors import MailroomError, is_disk_full
from shared.gc_control import freeze_allocations

EXIT_INTERRUPTED = 130
DEFAULT_DATA_DIRECTORY = Path("mailroom-data")


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(_sanitize_message(message))


class _AppendWithComma(argparse.Action):
    """Joins the values of a repeated option. By default, only the last one would count."""

    def __call__(self, _: Any, options: Any, value: Any, __: Any = None) -> None:
        setattr(options, self.dest, ",".join(filter(None, (getattr(options, self.dest), value))))


def build_parser() -> argparse.ArgumentParser:
    parser = _ArgumentParser(
        prog="mailroom",
        description="Scan, split, classify, extract, validate and publish documents.",
        epilog="Start with: mailroom run DIR",
    )
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, *options: str) -> argparse.ArgumentParser:
        subparser = subparsers.add_parser(
            name, help=summary, description=f"{summary.capitalize()}."
        )
        for option in options:
            subparser.add_argument(option, **_COMMON_OPTIONS[option])
        return subparser

    query_options, processing_options = (
        ("--data", "--remote", "--json"),
        ("--data", "--remote", "--json", "--wait"),
    )
    filter_options = ("--type", "--state", "--from", "--to", "--min-amount", "--max-amount")

    run_parser = add_command(
        "run", "process files and directories", *processing_options, "--examples", "--azurite"
    )
    run_parser.add_argument("paths", nargs="*", type=Path, metavar="PATH", help="not modified")
    run_parser.add_argument("--supersedes", metavar="ID", help="the file corrects this document")
    add_command("status", "show document counts, the review queue and stage health", *query_options)
    show_parser = add_command("show", "print a document's fields and timeline", *query_options)
    show_parser.add_argument("id", metavar="ID", help="its id, or the first few digits")
    review_parser = add_command("review", "open the review web app", "--data", "--port")
    search_parser = add_command(
        "search", "find documents by their words and fields", *query_options, *filter_options
    )
    search_parser.add_argument(
        "query", nargs="*", metavar="QUERY", help='words, "phrases" and field:value filters'
    )
    search_parser.add_argument("--limit", type=int, metavar="N", help="show only the first N")
    export_parser = add_command(
        "export", "write CSV, JSON Lines and checksums", "--data", "--remote", *filter_options
    )
    export_parser.add_argument("directory", type=Path, metavar="DIR", help="the output directory")
    export_parser.add_argument(
        "--after", metavar="CURSOR", help="only what changed since the export that printed CURSOR"
    )
    export_parser.add_argument(
        "--searchable-pdf", action="store_true", help="add DIR/searchable/<id>.pdf"
    )
    retry_parser = add_command("retry", "replay what failed or was refused", *processing_options)
    retry_parser.add_argument(
        "ids", nargs="*", metavar="ID", help="default: all that can be retried"
    )
    add_command(
        "types", "list the types, and warn about their examples", *processing_options, "--examples"
    )
    add_command(
        "reclassify", "classify unclassified pages again", *processing_options, "--examples"
    )
    clusters_parser = add_command(
        "clusters", "list groups of similar unclassified pages, or name one", *processing_options
    )
    clusters_parser.add_argument("id", nargs="?", metavar="ID", help="the cluster to name")
    clusters_parser.add_argument("--type", metavar="T", help="its type, new or existing")
    sample_parser = add_command(
        "sample", "draw a quality sample, and report error rates", *query_options, "--type"
    )
    sample_parser.add_argument("--count", type=int, metavar="N", help="draw N more documents")
    reextract_parser = add_command(
        "reextract", "extract a type's documents again", *processing_options, "--examples"
    )
    reextract_parser.add_argument(
        "--type", required=True, metavar="T", help="the type to extract again"
    )
    evaluate_parser = add_command(
        "evaluate", "measure accuracy on labelled files", "--examples", "--json", "--wait"
    )
    evaluate_parser.add_argument(
        "directory", type=Path, metavar="DIR", help="same layout as type-examples"
    )
    fit_parser = add_command("fit", "adapt extraction to labelled invoices", "--json", "--wait")
    fit_parser.add_argument("directory", type=Path, metavar="DIR", help="as for evaluate")
    fit_parser.add_argument(
        "--output", type=Path, required=True, metavar="DIR", help="where to write the weights"
    )
    separator_parser = add_command("separator", "write a printable separator sheet")
    separator_parser.add_argument("file", nargs="?", type=Path, default=Path("separator.pdf"))
    serve_parser = add_command("serve", "run the Functions app against Azurite", "--data", "--port")
    for name, port in (("blob", 10000), ("queue", 10001), ("table", 10002)):
        serve_parser.add_argument(
            f"--{name}-port", type=_parse_port, default=port, metavar="N", help=f"default: {port}"
        )
    suppliers_parser = add_command("suppliers", "list, merge or forget suppliers", *query_options)
    suppliers_parser.add_argument("query", nargs="*", metavar="NAME", help="part of the name")
    supplier_actions = suppliers_parser.add_mutually_exclusive_group()
    supplier_actions.add_argument("--show", metavar="ID", help="print one supplier's history")
    supplier_actions.add_argument("--forget", metavar="ID", help="delete what was learned")
    supplier_actions.add_argument(
        "--merge", nargs=2, metavar=("ID", "INTO"), help="merge the first supplier into the second"
    )
    for subparser in (run_parser, review_parser, reextract_parser, serve_parser, suppliers_parser):
        subparser.add_argument(
            "--master-data",
            type=Path,
            metavar="DIR",
            help="load suppliers.csv, companies.csv and purchase_orders.csv",
        )
    add_command("doctor", "check settings, storage, SQL, scanner and engines", *query_options)
    add_command("verify", "check stored files, and restore what can be rebuilt", *query_options)
    return parser


def _parse_port(text: str) -> int:
    if not (text.isdecimal() and int(text) < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)


_COMMON_OPTIONS: dict[str, dict[str, Any]] = {
    "--data": {
        "type": Path,
        "default": DEFAULT_DATA_DIRECTORY,
        "metavar": "DIR",
        "help": f"the data directory (default: {DEFAULT_DATA_DIRECTORY})",
    },
    "--remote": {"action": "store_true", "help": "use the configured Azure deployment"},
    "--json": {"action": "store_true", "help": "print JSON lines"},
    "--wait": {
        "type": float,
        "default": 30,
        "metavar": "SECONDS",
        "help": "how long to wait for a service that is down (default: 30)",
    },
    "--examples": {"type": Path, "metavar": "DIR", "help": "teach from <type>/<page> files"},
    "--azurite": {"action": "store_true", "help": "use Azurite and the real triggers (needs Node)"},
    "--port": {"type": _parse_port, "metavar": "N", "help": "of the review app (default: 8765)"},
    "--type": {"metavar": "T", "action": _AppendWithComma, "help": "only this type"},
    "--state": {"metavar": "S", "action": _AppendWithComma, "help": "only this state"},
    "--from": {"dest": "date_from", "metavar": "DATE", "help": "dated on or after (YYYY-MM-DD)"},
    "--to": {"dest": "date_to", "metavar": "DATE", "help": "dated on or before"},
    "--min-amount": {"metavar": "N", "help": "with at least this total"},
    "--max-amount": {"metavar": "N", "help": "with at most this total"},
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = build_parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    # Shells start background commands with SIGINT ignored, so install the handler explicitly.
    for signal_name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, signal_name) and not (signal_name == "SIGHUP" and _is_under_nohup()):
            signal.signal(getattr(signal, signal_name), _handle_stop_signal)
    try:
        with freeze_allocations():
            command_module = importlib.import_module(f"pipeline.cli.commands.{options.command}")
        exit_code: int = command_module.main(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _print_error("Stopped. Run it again to resume.", EXIT_INTERRUPTED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except MailroomError as error:
        return _print_error(str(error), 1)
    except OSError as error:
        if is_disk_full(error):
            return _print_error(
                "The disk is full. Free some space and run it again: nothing is lost.", 1
            )
        return _print_error(
            f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
        )
    return exit_code


def _is_under_nohup() -> bool:
    return signal.getsignal(signal.SIGHUP) == signal.SIG_IGN


def _handle_stop_signal(signal_number: int, _: object) -> None:
    # A second signal of the same type terminates the process immediately, also without data loss.
    signal.signal(signal_number, signal.SIG_DFL)
    raise KeyboardInterrupt


def _print_error(message: str, exit_code: int) -> int:
    """Print `message` to stderr on one line, and return `exit_code`."""
    print(f"mailroom: {_sanitize_message(message)}", file=sys.stderr)
    return exit_code


def _sanitize_message(message: str) -> str:
    from pipeline.cli.terminal import sanitize_text

    return " ".join(sanitize_text(message).split())


if __name__ == "__main__":
    sys.exit(main())
