"""A minimal Functions host emulator that invokes the triggers in `function_app.py`."""

import json
import logging
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

import azure.functions as func
from azure.core.exceptions import ResourceNotFoundError
from azure.functions.queue import QueueMessage
from azure.functions.timer import TimerRequest
from azure.storage.queue import QueueMessage as StoredMessage

from pipeline.hosts.packaged_files import find_packaged_file
from pipeline.hosts.thread_group import ThreadGroup
from shared.logs import format_traceback, log_event
from shared.settings import StorageSettings
from shared.storage.azure_client import translate_storage_errors
from shared.storage.azure_queues import AzureQueues, decode_message
from shared.storage.names import QUEUES, get_poison_queue_name

_LEASE_SECONDS = 600
_MIN_POLL_SECONDS = 0.1
# Event Grid is not emulated, so timers run this many times faster than their schedules.
_TIMER_SPEEDUP = 30


@dataclass(frozen=True)
class QueueTriggerConfig:
    batch_size: int
    new_batch_threshold: int
    max_dequeue_count: int
    retry_seconds: int
    max_poll_seconds: int


class NotifyingQueues(AzureQueues):
    """Queues that wake the listener when this process sends a message, as the Functions host
    does.
    """

    def __init__(self, storage: StorageSettings) -> None:
        super().__init__(storage)
        self.send_events = {queue: threading.Event() for queue in QUEUES}

    def send_raw_message(self, queue: str, content: str, delay_seconds: int = 0) -> None:
        super().send_raw_message(queue, content, delay_seconds)
        if queue in self.send_events and not delay_seconds:
            self.send_events[queue].set()


def load_queue_config() -> QueueTriggerConfig:
    host_json = json.loads(find_packaged_file("host.json").read_text(encoding="utf-8"))
    config = host_json["extensions"]["queues"]
    return QueueTriggerConfig(
        config["batchSize"],
        config["newBatchThreshold"],
        config["maxDequeueCount"],
        _parse_timespan(config["visibilityTimeout"]),
        _parse_timespan(config["maxPollingInterval"]),
    )


def _parse_timespan(timespan: str) -> int:
    hours, minutes, seconds = map(int, timespan.split(":"))
    return 3600 * hours + 60 * minutes + seconds


@cache
def get_functions_by_trigger(trigger_type: str) -> list[tuple[dict[str, Any], Callable[..., Any]]]:
    """Return (trigger settings, handler) for each function with a trigger of `trigger_type`."""
    return [
        (trigger, handler)
        for trigger, handler in _index_functions()
        if trigger["type"] == trigger_type
    ]


@cache
def _index_functions() -> list[tuple[dict[str, Any], Callable[..., Any]]]:
    from function_app import app

    bindings = [
        (function.get_trigger(), function.get_user_function()) for function in app.get_functions()
    ]
    return [(trigger.get_dict_repr(), handler) for trigger, handler in bindings if trigger]


def start_triggers(threads: ThreadGroup, queues: NotifyingQueues) -> list[QueueListener]:
    config = load_queue_config()
    listeners = [
        QueueListener(queues, trigger["queueName"], handler, config)
        for trigger, handler in get_functions_by_trigger("queueTrigger")
    ]
    for listener in listeners:
        threads.start_loop(partial(listener.poll_queue, threads.stop_event))
    for trigger, handler in get_functions_by_trigger("timerTrigger"):
        threads.start_periodic_task(
            _parse_schedule_period(trigger["schedule"]) / _TIMER_SPEEDUP,
            partial(handler, TimerRequest()),
        )
    return listeners


def _parse_schedule_period(schedule: str) -> int:
    """Return the period in seconds of an NCRONTAB `schedule` with `*/n` in its seconds or minutes
    field.
    """
    steps = zip((1, 60), schedule.split(), strict=False)
    return next(unit * int(step[2:]) for unit, step in steps if step.startswith("*/"))


class QueueListener:
    def __init__(
        self,
        queues: NotifyingQueues,
        queue: str,
        handler: Callable[..., Any],
        config: QueueTriggerConfig,
    ) -> None:
        self._queues, self._queue, self._handler, self._config = queues, queue, handler, config
        self._invocation_finished = threading.Condition()
        self._running_count = 0
        self._poll_interval = _MIN_POLL_SECONDS

    def poll_queue(self, stop_event: threading.Event) -> float:
        if not self.wait_for_invocations(self._config.new_batch_threshold, 0.2):
            return 0
        send_event, batch_size = self._queues.send_events[self._queue], self._config.batch_size
        send_event.clear()
        batch = []
        with translate_storage_errors(), suppress(ResourceNotFoundError):
            batch = list(
                next(
                    self._queues.get_client(self._queue)
                    .receive_messages(
                        messages_per_page=batch_size, visibility_timeout=_LEASE_SECONDS
                    )
                    .by_page(),
                    [],
                )
            )
        with self._invocation_finished:
            self._running_count += len(batch)
        for message in batch:
            threading.Thread(target=self._process_message, args=(message,), daemon=True).start()
        backoff_interval = min(2 * self._poll_interval, self._config.max_poll_seconds)
        self._poll_interval = _MIN_POLL_SECONDS if batch else backoff_interval
        if len(batch) < batch_size and not stop_event.is_set():
            send_event.wait(self._poll_interval)
        return 0

    def wait_for_invocations(self, max_running: int, timeout_seconds: float) -> bool:
        """Wait until at most `max_running` invocations are active.

        Return False after `timeout_seconds`.
        """
        with self._invocation_finished:
            return self._invocation_finished.wait_for(
                lambda: self._running_count <= max_running, timeout_seconds
            )

    def interrupt_wait(self) -> None:
        self._queues.send_events[self._queue].set()

    def _process_message(self, message: StoredMessage) -> None:
        try:
            with translate_storage_errors():
                self._dispatch_message(message)
        except Exception as error:
            log_event("host-error", logging.ERROR, queue=self._queue, trace=format_traceback(error))
        finally:
            with self._invocation_finished:
                self._running_count -= 1
                self._invocation_finished.notify_all()

    def _dispatch_message(self, message: StoredMessage) -> None:
        """Invoke the handler for `message`, then delete it, schedule a retry or move it to the
        poison queue.
        """
        client, dequeue_count = self._queues.get_client(self._queue), message.dequeue_count or 1
        try:
            body = decode_message(message.content)
        except ValueError:
            body = None
        if body is None or dequeue_count > self._config.max_dequeue_count:
            is_poison = True
        elif self._invoke_handler(
            QueueMessage(id=message.id, body=body, dequeue_count=dequeue_count)
        ):
            is_poison = False
        elif not (is_poison := dequeue_count >= self._config.max_dequeue_count):
            client.update_message(message, visibility_timeout=self._config.retry_seconds)
            return
        if is_poison:
            self._queues.send_raw_message(get_poison_queue_name(self._queue), message.content or "")
        client.delete_message(message)

    def _invoke_handler(self, message: QueueMessage) -> bool:
        try:
            self._handler(message)
        except Exception as error:
            log_event(
                "function-failed", logging.ERROR, queue=self._queue, trace=format_traceback(error)
            )
            return False
        return True


def dispatch_http_request(
    environ: WSGIEnvironment, start_response: StartResponse
) -> Iterable[bytes]:
    """Forward a WSGI request to the app's HTTP function, which handles every route."""
    from werkzeug import Request, Response

    request = Request(environ)
    ((_, handler),) = get_functions_by_trigger("httpTrigger")
    function_response: func.HttpResponse = handler(
        func.HttpRequest(
            request.method,
            f"http://{request.host}{environ['REQUEST_URI']}",
            headers=dict(request.headers),
            params=request.args,
            route_params={"path": request.path[1:]},
            body=request.get_data(),
        )
    )
    response = Response(
        function_response.get_body(),
        function_response.status_code,
        list(function_response.headers.items()),
    )
    return response(environ, start_response)
