"""Progress in pages, for each file and overall, with the rate and the time left."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection

from pipeline.database import page_counts
from pipeline.database.page_counts import PageGroup, RecentEvent
from pipeline.domain.fields import Json
from pipeline.domain.records import format_timestamp
from pipeline.domain.states import MANUAL_ACTION_STATES, STAGE_BY_STATE, JobKind, State
from pipeline.runtime.range_files import PAGES_PER_RANGE
from shared.sql_connection import get_utc_now

DEFAULT_FILE_COUNT = 20
_UNREAD_STATES = (State.UPLOADED, State.FILE_PREPROCESSED, State.READING)
_FINAL_STATES = (State.PUBLISHED, State.BLANK, State.SEPARATOR, *MANUAL_ACTION_STATES)
_MAX_EVENT_COUNT = 3000
_RATE_WINDOW = timedelta(minutes=10)
# A longer gap between events ends a period of work.
_MAX_EVENT_GAP = timedelta(minutes=2)
_MAX_INTERVAL_COUNT = 30
_INTERVALS = tuple(
    timedelta(minutes=minutes) for minutes in (1, 5, 15, 60, 360, 1440, 7 * 1440, 28 * 1440)
)
# A Monday, so that weekly intervals start on one.
_EPOCH = datetime(2001, 1, 1)


def build_progress_report(
    connection: Connection, file_count: int = DEFAULT_FILE_COUNT, cursor: int | None = None
) -> Json:
    """Return the overall progress, its history, and that of the newest files before `cursor`."""
    start_times, interval = _divide_time_range(page_counts.get_creation_times(connection))
    groups = page_counts.count_pages_by_interval(connection, start_times) if start_times else []
    events = _select_current_period(page_counts.list_recent_events(connection, _MAX_EVENT_COUNT))
    overall = _summarize_progress(groups, events)

    files = page_counts.list_files(connection, file_count + 1, cursor)
    next_cursor = files[file_count - 1].serial if len(files) > file_count else None
    files = files[:file_count]
    groups_by_file = _index_by_key(
        page_counts.count_pages_by_file(connection, [job.id for job in files])
    )
    uploads = []
    for job in files:
        file_events = [event for event in events if event.file_id == job.id]
        progress = _summarize_progress(groups_by_file[job.id], file_events)
        # A file that has not started is finished, at the latest, when all files are.
        estimates = (progress["seconds_left"], overall["seconds_left"])
        progress["seconds_left"] = min((x for x in estimates if x is not None), default=None)
        arrived_at = format_timestamp(job.created_at)
        uploads.append({"id": job.id, "source": job.source, "arrived_at": arrived_at, **progress})
    groups_by_interval = _index_by_key(groups)
    return {
        "overall": overall,
        "interval_seconds": int(interval.total_seconds()),
        "history": [
            {"start": format_timestamp(start_time), **_count_by_outcome(groups_by_interval[index])}
            for index, start_time in enumerate(start_times)
        ],
        "uploads": uploads,
        "next": next_cursor,
    }


def _index_by_key(groups: Iterable[PageGroup]) -> defaultdict[object, list[PageGroup]]:
    groups_by_key: defaultdict[object, list[PageGroup]] = defaultdict(list)
    for group in groups:
        groups_by_key[group.key].append(group)
    return groups_by_key


def _divide_time_range(times: Sequence[datetime]) -> tuple[list[datetime], timedelta]:
    """Return the start times and the length of round intervals that cover `times`."""
    if not times:
        return [], _INTERVALS[0]
    min_interval = (times[-1] - times[0]) / (_MAX_INTERVAL_COUNT - 1)
    interval = next(
        (interval for interval in _INTERVALS if interval >= min_interval),
        _INTERVALS[-1] * (min_interval // _INTERVALS[-1] + 1),
    )
    first_index, last_index = ((time - _EPOCH) // interval for time in (times[0], times[-1]))
    return [_EPOCH + index * interval for index in range(first_index, last_index + 1)], interval


def _select_current_period(events: Sequence[RecentEvent]) -> list[RecentEvent]:
    """Return the newest `events`, up to the first gap or the end of the rate window."""
    now = later_time = get_utc_now()
    for index, event in enumerate(events):
        if later_time - event.at > _MAX_EVENT_GAP or now - event.at > _RATE_WINDOW:
            return list(events[:index])
        later_time = event.at
    return list(events)


def _count_by_outcome(groups: Sequence[PageGroup]) -> Json:
    counts: Counter[str] = Counter()
    for _, state, is_approved, page_count, _ in groups:
        counts["pages"] += page_count
        counts["done"] += page_count * (state not in (*STAGE_BY_STATE, State.READING))
        counts["waiting"] += page_count * (state in MANUAL_ACTION_STATES)
        counts["published"] += page_count * (state == State.PUBLISHED)
        counts["unreviewed"] += page_count * (state == State.PUBLISHED and not is_approved)
    decided_count = counts["published"] + counts["waiting"]
    return {
        **{name: counts[name] for name in ("pages", "done", "published", "waiting")},
        "published_without_review": counts["unreviewed"],
        "share_without_review": round(counts["unreviewed"] / decided_count, 4)
        if decided_count
        else None,
    }


def _summarize_progress(groups: Sequence[PageGroup], events: Sequence[RecentEvent]) -> Json:
    """Return the counts of `groups`, and the rate and time left that `events` imply.

    Reading counts as half of a page's work, because a long file has no documents until it is read.
    """
    counts = _count_by_outcome(groups)
    unread_count = sum(
        group.page_count - group.read_count for group in groups if group.state in _UNREAD_STATES
    )
    remaining_pages = (counts["pages"] - counts["done"] + unread_count) / 2
    completed_pages = sum(event.page_count for event in events if _is_half_of_work(event)) / 2
    rate = None
    if completed_pages:
        end_time = get_utc_now() if remaining_pages else events[0].at
        rate = completed_pages / max((end_time - events[-1].at).total_seconds(), 1)
    seconds_left = round(remaining_pages / rate) if rate else None
    return counts | {
        "pages_per_minute": rate and round(60 * rate, 1),
        "seconds_left": seconds_left if remaining_pages else 0,
    }


def _is_half_of_work(event: RecentEvent) -> bool:
    if event.kind == JobKind.UPLOAD:
        return event.state == State.OCR_DONE and event.page_count <= PAGES_PER_RANGE
    if event.kind == JobKind.RANGE:
        return event.state == State.PAGES_READ
    return event.kind == JobKind.DOCUMENT and event.state in _FINAL_STATES
