"""Queries for a document's supplier history."""

from decimal import Decimal

from sqlalchemy import Connection, bindparam, select

from pipeline.database.prepared import PreparedStatement
from pipeline.database.tables import jobs
from pipeline.domain.jobs import Job
from pipeline.domain.states import State

ACCEPTED_STATES = (State.APPROVED, State.PUBLISHED)

# The state is filtered in Python, not SQL, so that every database uses the supplier index.
_SELECT_RECENT_JOBS = PreparedStatement(
    select(jobs.c.id, jobs.c.state, jobs.c.superseded_by, jobs.c.currency, jobs.c.amount)
    .where(jobs.c.supplier_key == bindparam("supplier"))
    .order_by(jobs.c.serial.desc())
    .limit(40)
)


def get_recent_totals(
    connection: Connection, job: Job, supplier_key: str
) -> list[tuple[str | None, Decimal | None]]:
    """Return the (currency, total) of the recent accepted documents of `supplier_key`."""
    return [
        (row.currency, None if row.amount is None else Decimal(repr(row.amount)))
        for row in _SELECT_RECENT_JOBS.fetch_all(connection, {"supplier": supplier_key})
        if row.state in ACCEPTED_STATES and row.id != job.id and not row.superseded_by
    ]
