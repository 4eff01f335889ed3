"""Trigger bindings. The pipeline is imported lazily to keep function indexing fast."""

import azure.functions as func

from shared.storage import names

app = func.FunctionApp()

STORAGE_CONNECTION = "AzureWebJobsStorage"


def _handle_queue_message(queue: str, message: func.QueueMessage) -> None:
    from pipeline.worker.triggers import handle_queue_trigger

    handle_queue_trigger(queue, message.get_body())


@app.queue_trigger(
    arg_name="message", queue_name=names.INGESTION_QUEUE, connection=STORAGE_CONNECTION
)
def ingest(message: func.QueueMessage) -> None:
    _handle_queue_message(names.INGESTION_QUEUE, message)


@app.queue_trigger(arg_name="message", queue_name=names.SPLIT_QUEUE, connection=STORAGE_CONNECTION)
def split_and_classify(message: func.QueueMessage) -> None:
    _handle_queue_message(names.SPLIT_QUEUE, message)


@app.queue_trigger(
    arg_name="message", queue_name=names.EXTRACTION_QUEUE, connection=STORAGE_CONNECTION
)
def extract(message: func.QueueMessage) -> None:
    _handle_queue_message(names.EXTRACTION_QUEUE, message)


@app.queue_trigger(
    arg_name="message", queue_name=names.VALIDATION_QUEUE, connection=STORAGE_CONNECTION
)
def validate_and_score(message: func.QueueMessage) -> None:
    _handle_queue_message(names.VALIDATION_QUEUE, message)


@app.queue_trigger(
    arg_name="message", queue_name=names.PUBLICATION_QUEUE, connection=STORAGE_CONNECTION
)
def publish(message: func.QueueMessage) -> None:
    _handle_queue_message(names.PUBLICATION_QUEUE, message)


@app.timer_trigger(arg_name="timer", schedule="*/30 * * * * *", use_monitor=False)
def sweep(timer: func.TimerRequest) -> None:
    from pipeline.worker.triggers import handle_sweep_timer

    handle_sweep_timer()


@app.timer_trigger(arg_name="timer", schedule="*/30 * * * * *", use_monitor=False)
def regroup(timer: func.TimerRequest) -> None:
    from pipeline.worker.triggers import handle_regroup_timer

    handle_regroup_timer()


@app.timer_trigger(arg_name="timer", schedule="15 */5 * * * *", use_monitor=False)
def audit(timer: func.TimerRequest) -> None:
    from pipeline.worker.triggers import handle_audit_timer

    handle_audit_timer()


# Function keys do not identify users. The review app does its own authorization and denies access
# by default.
@app.route(route="{*path}", auth_level=func.AuthLevel.ANONYMOUS)
def review(req: func.HttpRequest) -> func.HttpResponse:
    from pipeline.web.functions_adapter import handle_http_trigger

    return handle_http_trigger(req)
