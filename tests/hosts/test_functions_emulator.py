"""Tests that the Functions host emulator handles failing functions as the real host does."""

import threading

from pipeline.hosts import azurite
from pipeline.hosts.functions_emulator import (
    NotifyingQueues,
    QueueListener,
    QueueTriggerConfig,
    get_functions_by_trigger,
)
from shared.settings import StorageSettings
from shared.storage.names import EXTRACTION_QUEUE, QUEUES, get_poison_queue_name
from tests.harness import wait_until


def test_each_queue_has_trigger():
    assert [
        trigger["queueName"] for trigger, _ in get_functions_by_trigger("queueTrigger")
    ] == list(QUEUES)


def test_failing_message_is_poisoned_after_max_dequeue_count(tmp_path):
    attempts = []

    def record_and_fail(message):
        attempts.append((message.get_body(), message.dequeue_count))
        raise RuntimeError

    with azurite.run_azurite(tmp_path) as azurite_instance:
        queues = NotifyingQueues(StorageSettings(azurite_instance.connection_string))
        listener = QueueListener(
            queues, EXTRACTION_QUEUE, record_and_fail, QueueTriggerConfig(4, 1, 3, 0, 1)
        )
        queues.send_message(EXTRACTION_QUEUE, "body")

        def poll_and_check_poisoned():
            listener.poll_queue(threading.Event())
            return queues.count_messages(
                get_poison_queue_name(EXTRACTION_QUEUE)
            ) and not queues.count_messages(EXTRACTION_QUEUE)

        wait_until(poll_and_check_poisoned)
    assert attempts == [(b"body", 1), (b"body", 2), (b"body", 3)]
