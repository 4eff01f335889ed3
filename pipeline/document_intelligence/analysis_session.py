"""The Document Intelligence requests of one pipeline step.

Every token and result is stored in SQL before use, so a step that is retried after a crash or a
delay resumes the analyses already billed.
"""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from pipeline.database import analyses
from pipeline.database.analyses import Analysis
from pipeline.database.transaction import Transaction
from pipeline.document_intelligence.model_selection import Model
from pipeline.document_intelligence.page_images import render_request_body
from pipeline.domain.fields import Json
from pipeline.domain.identifiers import derive_id
from pipeline.domain.jobs import Job
from pipeline.domain.pages import Page
from pipeline.engines.sandbox_api import PageFile
from pipeline.runtime.services import Services
from shared.errors import OperationPendingError, RefusedError, UnavailableError
from shared.sql_connection import get_utc_now

# Microsoft recommends polling an analysis at most once every two seconds.
POLL_INTERVAL_SECONDS = 2.0
# Small enough to render within the sandbox limits, and far below the service's limit.
MAX_PAGES_PER_REQUEST = 24
_MAX_START_COUNT = 3
_ANALYSIS_TIMEOUT = timedelta(hours=1)


@dataclass(frozen=True)
class AnalysisResponse:
    # The service numbers these pages from 1.
    pages: Sequence[Page]
    # The `analyzeResult` object. Empty if `refusal`, a message for the reviewer, is set.
    result: Json
    refusal: str | None = None


class AnalysisSession:
    def __init__(self, services: Services, job: Job) -> None:
        self.services, self.job = services, job
        self.settings = services.settings.intelligence
        self.always_send = bool(self.settings and self.settings.always)
        self._skipped_page_counts: Counter[str] = Counter()
        self._has_requests = False

    def record_skipped_pages(self, model: Model, page_count: int) -> None:
        self._skipped_page_counts[model.purpose] += page_count

    def analyze_pages(
        self, model: Model, file: PageFile, page_groups: Sequence[Sequence[Page]]
    ) -> list[AnalysisResponse]:
        """Analyze `page_groups` concurrently with `model`.

        Every page is in exactly one response.
        """
        assert self.settings
        self._has_requests, deadline = self._has_requests or bool(page_groups), None
        responses: list[AnalysisResponse] = []
        pending_batches = [
            batch
            for group in page_groups
            for batch in _split_into_batches(group, MAX_PAGES_PER_REQUEST)
        ]
        while pending_batches:
            running_batches, retry_batches = [], []
            for pages in pending_batches:
                analysis = self._load_analysis(model, pages)
                if not analysis.has_ended:
                    # The timeout starts at the first request, so every attempt makes progress.
                    deadline = deadline or time.monotonic() + self.settings.timeout_seconds
                    if time.monotonic() > deadline:
                        raise OperationPendingError(
                            "The Document Intelligence analysis is still running."
                        )
                    analysis = self._advance_analysis(model, file, pages, analysis)
                if analysis.has_ended:
                    new_responses, remaining_batches = _split_outcome(pages, analysis)
                    responses += new_responses
                    retry_batches += remaining_batches
                else:
                    running_batches.append(pages)
            pending_batches = running_batches + retry_batches
            if running_batches:
                time.sleep(POLL_INTERVAL_SECONDS)
        return sorted(responses, key=lambda response: response.pages[0].number)

    def finalize_usage(self, transaction: Transaction) -> None:
        """Delete the stored analyses and record the skipped page counts.

        `transaction` is the step's own, so that skipped pages are counted exactly once.
        """
        if self._has_requests:
            analyses.delete_analyses(transaction.connection, self.job.id)
        for purpose, page_count in (+self._skipped_page_counts).items():
            analyses.record_usage(
                transaction.connection, self.job.id, purpose, pages_skipped=page_count
            )

    def _load_analysis(self, model: Model, pages: Sequence[Page]) -> Analysis:
        assert self.settings
        page_geometry = [(page.number, page.rotation, round(page.skew, 2)) for page in pages]
        key = derive_id(self.job.id, self.settings.endpoint, model.id, page_geometry)
        with self.services.database.open_connection() as connection:
            return analyses.get_analysis(connection, key) or Analysis(key, self.job.id)

    def _advance_analysis(
        self, model: Model, file: PageFile, pages: Sequence[Page], analysis: Analysis
    ) -> Analysis:
        """Send one request, to start or poll `analysis`, and return its new state."""
        from pipeline.document_intelligence import client

        settings, ended_analysis = self.services.settings, replace(analysis, token=None)
        try:
            if analysis.token is None:
                content = self.services.sandbox.call_function(render_request_body, file, pages)
                token = client.start_analysis(settings, model, content)
                started_analysis = replace(
                    analysis, token=token, starts=analysis.starts + 1, started_at=get_utc_now()
                )
                return self._save_analysis(started_analysis, model, sent_page_count=len(pages))
            if (result := client.poll_analysis(settings, model, analysis.token)) is not None:
                return self._save_analysis(replace(ended_analysis, result=result), model)
            if get_utc_now() - (analysis.started_at or get_utc_now()) > _ANALYSIS_TIMEOUT:
                raise client.AnalysisLostError(f"The analysis timed out after {_ANALYSIS_TIMEOUT}.")
            return analysis
        except RefusedError as error:
            return self._save_analysis(replace(ended_analysis, refusal=str(error)), model)
        except client.AnalysisLostError as error:
            if analysis.starts >= _MAX_START_COUNT:
                return self._save_analysis(replace(ended_analysis, refusal=str(error)), model)
            self._save_analysis(ended_analysis, model)
            if analysis.starts == 1:
                return ended_analysis
            # After two consecutive failures, delay the last attempt so that the service can
            # recover.
            raise UnavailableError(f"Document Intelligence is failing. {error}") from None

    def _save_analysis(
        self, analysis: Analysis, model: Model, sent_page_count: int = 0
    ) -> Analysis:
        with self.services.database.begin_transaction() as connection:
            analyses.save_analysis(connection, analysis)
            if sent_page_count:
                analyses.record_usage(
                    connection, self.job.id, model.purpose, pages_sent=sent_page_count
                )
        return analysis


def _split_outcome(
    pages: Sequence[Page], analysis: Analysis
) -> tuple[list[AnalysisResponse], list[Sequence[Page]]]:
    """Return the responses of the ended `analysis`, and the `pages` to resend in smaller
    batches.
    """
    result = analysis.result or {}
    page_numbers = {page.get("pageNumber") for page in result.get("pages") or ()}
    # The free tier silently stops after two pages.
    analyzed_count = next(
        (index for index in range(len(pages)) if index + 1 not in page_numbers), len(pages)
    )
    if analyzed_count:
        return [AnalysisResponse(pages[:analyzed_count], result)], _split_into_batches(
            pages[analyzed_count:], analyzed_count
        )
    if len(pages) > 1:
        # The batch may be too large, or a single page may be invalid.
        return [], _split_into_batches(pages, (len(pages) + 1) // 2)
    reason = analysis.refusal or "The response omits the page."
    refusal = f"Document Intelligence could not analyze page {pages[0].number}. {reason}"
    return [AnalysisResponse(pages, {}, refusal)], []


def _split_into_batches(pages: Sequence[Page], batch_size: int) -> list[Sequence[Page]]:
    return [pages[start : start + batch_size] for start in range(0, len(pages), batch_size)]
