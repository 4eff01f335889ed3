"""Run the command with queues that drop and duplicate messages, and log each operation to a
journal.

python -m tests.resilience.unreliable_queues JOURNAL SEED ARGUMENTS...
"""

import os
import random
import sys
import threading
from functools import partial

from pipeline.cli import main as cli
from pipeline.hosts.embedded import MemoryQueues
from pipeline.worker.runner import STEP_BY_STATE
from shared.sandbox.pool import Sandbox
from shared.sql_connection import get_utc_now


def main(journal_path, seed, *arguments):
    journal_fd = os.open(journal_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    rng, current_job = random.Random(seed), threading.local()

    def write_entry(operation):
        os.write(
            journal_fd,
            f"{operation} {getattr(current_job, 'id', '-')} {get_utc_now().isoformat()}\n".encode(),
        )

    def run_logged_step(step, services, job):
        current_job.id = job.id
        write_entry("step")
        return step(services, job)

    def run_logged_call(sandbox, function, *args, original_method=Sandbox.call_function, **kwargs):
        write_entry(function.__name__)
        return original_method(sandbox, function, *args, **kwargs)

    if "--azurite" in arguments:
        from shared.storage.azure_queues import AzureQueues as Queues
    else:
        Queues = MemoryQueues  # noqa: N806

    def send_unreliably(*args, original_method=Queues.send_message, **kwargs):
        (copy_count,) = rng.choices((0, 1, 2), (10, 75, 15))
        write_entry(f"sent-{copy_count}")
        for _ in range(copy_count):
            original_method(*args, **kwargs)

    STEP_BY_STATE.update(
        {state: partial(run_logged_step, step) for state, step in STEP_BY_STATE.items()}
    )
    Sandbox.call_function, Queues.send_message = run_logged_call, send_unreliably
    return cli.main(arguments)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
