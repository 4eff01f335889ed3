"""Summary tables for `run` and `status`: document counts, the review queue and notices."""

import shlex
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection

from pipeline.cli.main import DEFAULT_DATA_DIRECTORY
from pipeline.cli.terminal import print_message, print_table
from pipeline.database import notices
from pipeline.domain.identifiers import SHORT_ID_LENGTH
from pipeline.domain.jobs import Job
from pipeline.domain.states import MANUAL_ACTION_STATES, State

MAX_ROWS = 15
_STATE_ORDER = [State.PUBLISHED, State.NEEDS_REVIEW, State.UNCLASSIFIED, State.FAILED]

# Document count by (state, type).
DocumentCounts = Counter[tuple[str, str | None]]


def print_counts(counts: DocumentCounts, empty_message: str) -> None:
    def get_sort_key(key: tuple[str, str | None]) -> tuple[int, str, str]:
        return (
            _STATE_ORDER.index(State(key[0])) if key[0] in _STATE_ORDER else len(_STATE_ORDER),
            key[0],
            key[1] or "",
        )

    rows = [(key[0], key[1] or "-", f"{counts[key]:,}") for key in sorted(counts, key=get_sort_key)]
    print_table("What went where", ("State", "Type", "Documents"), rows)
    if not rows:
        print_message(empty_message)


def print_review_queue(
    waiting_jobs: Sequence[Job], counts: DocumentCounts, options: Namespace
) -> None:
    total = sum(count for (state, _), count in counts.items() if state in MANUAL_ACTION_STATES)
    print_table(
        "Needs a person",
        ("Id", "Document", "Why"),
        (
            (
                job.id[:SHORT_ID_LENGTH],
                job.title,
                " ".join(finding.message for finding in job.findings if finding.is_blocking),
            )
            for job in waiting_jobs[:MAX_ROWS]
        ),
    )
    if total > MAX_ROWS:
        print_message(f"{total - MAX_ROWS:,} more are waiting.")
    if total:
        print_message(_format_next_steps(options))
        if any(state == State.UNCLASSIFIED for state, _ in counts):
            print_message("After you teach a type, unclassified pages are classified again.")
        print_message()


def _format_next_steps(options: Namespace) -> str:
    """Return a hint with follow-up commands, including the `--data` or `--remote` flag from
    `options`.
    """
    if options.remote:
        return "The review app lists them, and `mailroom show ID --remote` prints one."
    data_option = (
        ""
        if options.data == DEFAULT_DATA_DIRECTORY
        else f" --data {shlex.quote(str(options.data))}"
    )
    return (
        f"`mailroom review{data_option}` opens them in a browser, and `mailroom show "
        f"ID{data_option}` prints one."
    )


def print_notices(connection: Connection) -> None:
    rows = [
        (notice["subject"], notice["message"])
        for notice in notices.get_oldest_notices(connection, MAX_ROWS)
    ]
    print_table(
        f"Notices ({notices.count_notices(connection):,})", ("About", "What is wrong"), rows
    )
