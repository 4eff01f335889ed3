"""Terminal tables for page progress and for the error rates of quality samples."""

from collections.abc import Sequence

from pipeline.cli.terminal import print_table
from pipeline.domain.fields import Json

_BAR_WIDTH = 20


def print_progress(report: Json) -> None:
    if not report["overall"]["pages"]:
        return
    print_table(
        "Pages of the newest uploads" if report["next"] else "Pages",
        ("Upload", "In", "Done", "Published", "Waiting", "Per minute", "Time left"),
        (
            [
                progress["source"],
                *(f"{progress[name]:,}" for name in ("pages", "done", "published", "waiting")),
                progress["pages_per_minute"],
                _format_duration(progress["seconds_left"]),
            ]
            for progress in [{"source": "All uploads", **report["overall"]}, *report["uploads"]]
        ),
    )
    print_table(
        "Published without review, by time of arrival",
        ("From (UTC)", "Pages", "Share", ""),
        (
            [
                interval["start"][:16].replace("T", " "),
                f"{interval['published'] + interval['waiting']:,}",
                f"{share:.0%}",
                ("█" * round(share * _BAR_WIDTH)).ljust(_BAR_WIDTH, "·"),
            ]
            for interval in report["history"]
            if (share := interval["share_without_review"]) is not None
        ),
    )


def print_quality_report(report: Sequence[Json]) -> None:
    print_table(
        "Quality samples",
        ("Type", "To check", "Checked", "Wrong", "Error rate", "95% interval"),
        (
            [
                row["type"],
                *(f"{row[name]:,}" for name in ("pending", "checked", "wrong")),
                f"{row['error_rate']:.1%}" if row["checked"] else "",
                "{:.1%} to {:.1%}".format(*row["interval"]) if row["checked"] else "",
            ]
            for row in report
        ),
    )


def _format_duration(seconds: int | None) -> str:
    if not seconds:
        return "unknown" if seconds is None else ""
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{seconds} s" if seconds < 60 else f"{hours} h {minutes} min".removeprefix("0 h ")
