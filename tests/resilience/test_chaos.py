"""Chaos test: 200 documents with 50 SIGKILLs, dropped and duplicated messages, and an unreliable
webhook.
"""

import os
import random
import signal
import sys
import time
from collections import Counter
from contextlib import ExitStack, suppress
from datetime import datetime

import pytest

from pipeline.database import tables
from pipeline.engines import sandbox_api
from pipeline.hosts import azurite
from tests.harness import (
    concatenate_pdfs,
    make_invoice_pdf,
    make_letter_pdf,
    parse_json_lines,
    wait_until,
)
from tests.resilience.invariants import assert_one_body_per_key, select_all_rows
from tests.resilience.processes import (
    assert_data_directory_consistent,
    find_parser_pids,
    get_host_options,
    open_services,
    requires_procfs,
    start_command,
    wait_for_process,
)

SEED = 7
DOCUMENT_COUNT, KILL_COUNT = 200, 50
UNRELIABLE_COMMAND = [sys.executable, "-m", "tests.resilience.unreliable_queues"]
# For each sandbox function, the states whose commit persists its result.
COMMIT_STATES_BY_CALL = {
    sandbox_api.read_serialized_pages.__name__: ("OCR_DONE", "PAGES_READ"),
    sandbox_api.extract_printed_invoice.__name__: ("FIELDS_EXTRACTED",),
}


def write_input_files(directory, rng):
    """Write the input PDFs to `directory`.

    Return the expected (state, invoice number) by (source, page).
    """
    directory.mkdir()
    expected, invoice_numbers = {}, iter(range(5000, 5000 + DOCUMENT_COUNT))
    for file_number, page_count in enumerate([1] * 60 + [2, 3] * 10 + [9] * 10):
        source, pages = f"post {file_number:02}.pdf", []
        for page in range(1, page_count + 1):
            invoice_number = f"QP-{next(invoice_numbers)}"
            if page_count == 1 and rng.random() < 0.2:
                pages.append(make_letter_pdf(f"Letter {invoice_number}"))
                expected[source, page] = ("UNCLASSIFIED", None)
            else:
                has_wrong_total = rng.random() < 0.1
                pages.append(make_invoice_pdf(invoice_number, total_error=90 * has_wrong_total))
                expected[source, page] = (
                    "NEEDS_REVIEW" if has_wrong_total else "PUBLISHED",
                    invoice_number,
                )
        (directory / source).write_bytes(concatenate_pdfs(*pages))
    return expected


class ChaosScenario:
    def __init__(self, directory, webhook, options):
        self.rng, self.webhook, self.options = random.Random(SEED), webhook, options
        self.input_directory, self.data_directory, self.journal_path = (
            directory / "post",
            directory / "data",
            directory / "journal",
        )
        self.journal_path.touch()
        self.expected = write_input_files(self.input_directory, self.rng)
        self.expected_publication_count = sum(
            state == "PUBLISHED" for state, _ in self.expected.values()
        )
        self.kill_counts = Counter()
        response_rng = random.Random(SEED)
        # The webhook stores the record before it returns 500 or closes the connection.
        webhook.default_response = lambda post: (
            503
            if self._is_delivery_blocked(post)
            else response_rng.choices((200, 500, b""), (90, 5, 5))[0]
        )

    def _is_delivery_blocked(self, post):
        """Return whether to reject `post`.

        One document is blocked so that no run finishes before the last kill.
        """
        return post.key == self.webhook.posts[0].key and self.kill_counts.total() < KILL_COUNT

    def start_run(self):
        return start_command(
            *(self.journal_path, self.rng.random()),
            *(
                "run",
                self.input_directory,
                "--data",
                self.data_directory,
                "--json",
                "--wait",
                600,
                *self.options,
            ),
            command=UNRELIABLE_COMMAND,
            MAILROOM_WEBHOOK_URL=self.webhook.url,
            MAILROOM_WORKERS=2,
        )

    def run_until_killed(self):
        with self.start_run() as run:
            if self.rng.random() < 0.15:
                # Kill the run during startup, migration or file submission.
                time.sleep(self.rng.uniform(0.3, 1.5))
            else:
                self._wait_for_progress(run)
                while self.kill_counts.total() < KILL_COUNT - 1 and self._maybe_kill_parser(run):
                    self._wait_for_progress(run)
            run.kill()
            assert run.wait() == -signal.SIGKILL, run.stderr.read()
            self.kill_counts["run"] += 1

    def _wait_for_progress(self, run):
        def count_steps():
            return self.journal_path.read_bytes().count(b"step ")

        def is_idle():
            return len({post.key for post in self.webhook.posts}) == self.expected_publication_count

        target_step_count = count_steps() + self.rng.randint(1, 25)
        wait_until(
            lambda: count_steps() >= target_step_count or is_idle() or run.poll() is not None
        )

    def _maybe_kill_parser(self, run):
        if self.rng.random() < 0.7 and (parser_pids := find_parser_pids(run.pid)):
            with suppress(ProcessLookupError):
                os.kill(self.rng.choice(parser_pids), signal.SIGKILL)
                self.kill_counts["parser"] += 1
                return True
        return False


@requires_procfs
@pytest.mark.parametrize("host", ["embedded", "azurite"])
def test_kills_cause_no_lost_or_duplicate_publications(tmp_path, webhook, host):
    scenario = ChaosScenario(tmp_path, webhook, get_host_options(host))
    with ExitStack() as stack:
        while scenario.kill_counts.total() < KILL_COUNT:
            # Azurite stops with each of the first three runs. After that it stays running, which is
            # faster.
            if host == "azurite" and scenario.kill_counts["run"] == 3:
                stack.enter_context(azurite.run_azurite(scenario.data_directory / "azurite"))
            scenario.run_until_killed()
        with scenario.start_run() as final_run:
            result = wait_for_process(final_run)
        assert result.returncode == 0, result.stderr
        assert_data_directory_consistent(scenario.data_directory)
        with open_services(scenario.data_directory) as services:
            events = select_all_rows(services.database, tables.events)

    lines = parse_json_lines(result)
    assert len(lines) == DOCUMENT_COUNT
    assert {
        (line["source"], *line["pages"]): (
            line["state"],
            line["fields"].get("invoice_number", {}).get("value"),
        )
        for line in lines
    } == scenario.expected

    records = assert_one_body_per_key(webhook.posts)
    assert set(records) == {line["id"] for line in lines if line["state"] == "PUBLISHED"}
    assert len(webhook.posts) > len(records)

    commit_times = {(event.job_id, event.state): event.at for event in events}
    assert len(commit_times) == len(events), "a step was committed twice"
    journal = [line.split() for line in scenario.journal_path.read_text().splitlines()]
    assert {"sent-0", "sent-2", *COMMIT_STATES_BY_CALL} <= {
        operation for operation, _, _ in journal
    }
    assert scenario.kill_counts.keys() == {"run", "parser"}
    for operation, job_id, timestamp in journal:
        if operation in COMMIT_STATES_BY_CALL:
            (committed_at,) = filter(
                None,
                (commit_times.get((job_id, state)) for state in COMMIT_STATES_BY_CALL[operation]),
            )
            assert datetime.fromisoformat(timestamp) < committed_at, (
                f"{operation} ran again for {job_id}"
            )
