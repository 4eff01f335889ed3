"""`mailroom verify`: check every stored blob against SQL, and restore those that can be rebuilt."""

from argparse import Namespace

from pipeline.cli.progress import open_progress_bar
from pipeline.cli.terminal import print_json, print_message, print_warning
from pipeline.database import schedule, stored_blobs
from pipeline.hosts.host import open_host
from pipeline.use_cases.integrity import Damage, verify_jobs


def main(options: Namespace) -> int:
    serial = damaged_count = restored_count = 0
    with open_host(options) as host, open_progress_bar() as report_progress:
        while True:
            with host.services.database.open_connection() as connection:
                report_progress("Verifying", serial, schedule.get_latest_serial(connection))
                if not (batch := stored_blobs.find_jobs_after(connection, serial)):
                    break
            for _, damages in verify_jobs(host.services, batch):
                for damage in damages:
                    _print_damage(damage, options.json)
                    damaged_count += 1
                    restored_count += damage.is_restored
            serial = batch[-1].serial
    print_summary = print_warning if options.json else print_message
    if damaged_count:
        print_summary(f"Damaged blobs: {damaged_count:,}. Restored: {restored_count:,}.")
    else:
        print_summary("Every original, part and published record matches its checksum.")
    return 1 if damaged_count else 0


def _print_damage(damage: Damage, as_json: bool) -> None:
    if not as_json:
        print_message(f"{damage.blob.location}: {damage.message}")
        return
    print_json(
        {
            "id": damage.blob.job.id,
            "kind": damage.blob.kind,
            "location": damage.blob.location,
            "problem": damage.problem,
            "restored": damage.is_restored,
            "message": damage.message,
        }
    )
