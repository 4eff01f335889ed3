"""Pending Document Intelligence analyses, and counts of pages sent and skipped."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection, func, select

from pipeline.database.tables import analyses, service_usage
from pipeline.database.transaction import upsert_row
from pipeline.domain.fields import Json
from shared.sql_connection import get_utc_now


@dataclass(frozen=True)
class Analysis:
    id: str
    job_id: str
    # The number of submissions and the time of the latest one.
    starts: int = 0
    started_at: datetime | None = None
    # At most one is set: `token` while running, `result` on success, `refusal` on permanent
    # failure.
    token: str | None = None
    result: Json | None = None
    refusal: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.result is not None or self.refusal is not None


def get_analysis(connection: Connection, analysis_id: str) -> Analysis | None:
    row = connection.execute(select(analyses).where(analyses.c.id == analysis_id)).first()
    return Analysis(**row._asdict()) if row else None


def save_analysis(connection: Connection, analysis: Analysis) -> None:
    upsert_row(connection, analyses, {"id": analysis.id}, vars(analysis))


def delete_analyses(connection: Connection, job_id: str) -> None:
    connection.execute(analyses.delete().where(analyses.c.job_id == job_id))


def record_usage(
    connection: Connection, job_id: str, purpose: str, pages_sent: int = 0, pages_skipped: int = 0
) -> None:
    row = {
        "job_id": job_id,
        "at": get_utc_now(),
        "purpose": purpose,
        "sent": pages_sent,
        "spared": pages_skipped,
    }
    connection.execute(service_usage.insert(), row)


def get_usage_totals(connection: Connection) -> list[Json]:
    """Return the pages sent and skipped per purpose. Empty if no endpoint has ever been used."""
    purpose_column, sent_column, skipped_column = (
        service_usage.c[name] for name in ("purpose", "sent", "spared")
    )
    query = (
        select(purpose_column, func.sum(sent_column), func.sum(skipped_column))
        .group_by(purpose_column)
        .order_by(purpose_column)
    )
    return [
        {"purpose": row[0], "pages_sent": int(row[1]), "pages_spared": int(row[2])}
        for row in connection.execute(query)
    ]
