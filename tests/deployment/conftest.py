import json
import os
import shutil
import subprocess
import threading
from contextlib import closing
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from azure.storage.blob import BlobServiceClient

from pipeline.hosts import azurite
from pipeline.hosts.functions_emulator import NotifyingQueues, QueueListener, load_queue_config
from pipeline.hosts.thread_group import ThreadGroup
from shared.settings import StorageSettings
from tests.deployment.tools import ROOT, find_tool, get_limit_settings, list_published_files
from tests.servers import ClamdServer, require_executable


class FunctionsWorker:
    """Microsoft's Python worker, running on a read-only copy of the published files."""

    def __init__(self, directory, settings):
        self.app_directory, temp_directory = directory / "wwwroot", directory / "tmp"
        temp_directory.mkdir()
        for name in list_published_files():
            (self.app_directory / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / name, self.app_directory / name)
        self._set_file_modes(0o555)
        script = Path(__file__).with_name("worker_main.py")
        command = [find_tool("worker") / "bin" / "python", "-P", script, find_tool("packages")]
        if os.getuid() == 0:
            # Root would otherwise bypass the file permissions.
            command[:0] = [
                require_executable("setpriv", "util-linux"),
                "--bounding-set=-dac_override",
            ]
        self.process = subprocess.Popen(
            command,
            cwd=self.app_directory,
            env={"HOME": self.app_directory, "TMPDIR": temp_directory, **settings},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.index_result, self.logs = json.loads(self.process.stdout.readline()), []
        self._invocation_lock = threading.Lock()

    def invoke_function(self, function, data="{}"):
        with self._invocation_lock:
            print(json.dumps([function, data]), file=self.process.stdin, flush=True)
            response = json.loads(self.process.stdout.readline())
            self.logs += response["logs"]
        assert response["ok"], response["failure"]
        return response["returned"]

    def deliver_message(self, function, message):
        self.invoke_function(function, message.get_body().decode())

    def close(self):
        self.process.communicate()
        self._set_file_modes(0o755)

    def _set_file_modes(self, mode):
        for path in (self.app_directory, *self.app_directory.rglob("*")):
            path.chmod(mode)


@pytest.fixture(scope="module")
def empty_azurite(tmp_path_factory):
    with azurite.run_azurite(tmp_path_factory.mktemp("azurite")) as azurite_instance:
        yield azurite_instance


@pytest.fixture(scope="package")
def deployment(tmp_path_factory):
    """A deployment with the real worker, Azurite and clamd.

    Queue polling is emulated, and tests invoke timers explicitly.
    """
    directory, threads = tmp_path_factory.mktemp("deployment"), ThreadGroup()
    with (
        azurite.run_azurite(directory / "azurite") as azurite_instance,
        closing(ClamdServer(directory / "clamd").start_server()) as clamd,
    ):
        remote_settings = {
            "AzureWebJobsStorage": azurite_instance.connection_string,
            "MAILROOM_DATABASE_URL": f"sqlite:///{directory / 'mailroom.db'}",
        }
        azure_settings = {
            "MAILROOM_CLAMD": "{}:{}".format(*clamd.address),
            "MAILROOM_WORKERS": "1",
            **get_limit_settings(),
            "WEBSITE_SITE_NAME": "mailroom",
            "WEBSITE_AUTH_ENABLED": "True",
        }
        with closing(FunctionsWorker(directory, remote_settings | azure_settings)) as worker:
            worker.invoke_function("sweep")
            queues = NotifyingQueues(StorageSettings(azurite_instance.connection_string))
            listeners = [
                QueueListener(
                    queues,
                    trigger["queueName"],
                    partial(worker.deliver_message, name),
                    load_queue_config(),
                )
                for name, trigger in worker.index_result["triggers"].items()
                if trigger["type"] == "queueTrigger"
            ]
            for listener in listeners:
                threads.start_loop(partial(listener.poll_queue, threads.stop_event))
            blobs = BlobServiceClient.from_connection_string(azurite_instance.connection_string)
            yield SimpleNamespace(
                worker=worker, blobs=blobs, queues=queues, clamd=clamd, settings=remote_settings
            )
            threads.stop_event.set()
            threads.join_threads()
            for listener in listeners:
                listener.wait_for_invocations(0, 60)
