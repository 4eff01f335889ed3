"""The timer task that applies teaching to waiting documents, and clusters the unclassified ones."""

import logging
import math
import time

from pipeline.runtime.services import Services
from pipeline.use_cases.automatic_reprocessing import reprocess_waiting_documents
from pipeline.use_cases.clustering import update_clusters
from shared.errors import InternalError, UnavailableError
from shared.logs import format_traceback, log_event

TIMEOUT_SECONDS = 25


def run_regrouping(services: Services, timeout_seconds: float = math.inf) -> bool:
    """Work for about `timeout_seconds`. Return False if work is left for the next call."""
    deadline = time.monotonic() + timeout_seconds
    try:
        is_reprocessed = reprocess_waiting_documents(services, deadline)
        is_clustered = time.monotonic() < deadline and update_clusters(services, deadline)
    except UnavailableError as error:
        log_event("waiting", logging.WARNING, trace=format_traceback(error))
        return False
    except InternalError as error:
        # No document depends on its cluster, so a parser failure must not fail a run.
        log_event("error", logging.ERROR, trace=format_traceback(error))
        return True
    return is_reprocessed and is_clustered
