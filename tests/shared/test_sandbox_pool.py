import os
import signal
from contextlib import closing
from functools import partial

import pytest

from shared.errors import InternalError
from shared.sandbox import pool
from shared.settings import Limits


def test_first_call_reuses_the_prestarted_child(tmp_path):
    with closing(pool.Sandbox(2, Limits())) as sandbox:
        sandbox.prestart_child(partial(os.chdir, tmp_path))
        assert sandbox.call_function(os.getcwd) == str(tmp_path)


def test_watchdog_restarts_after_an_idle_period(monkeypatch):
    monkeypatch.setattr(pool, "_GRACE_SECONDS", 0)
    with closing(pool.Sandbox(1, Limits(parser_seconds=1))) as sandbox:
        for _ in range(2):
            with pytest.raises(InternalError, match="MAILROOM_PARSER_SECONDS"):
                sandbox.call_function(signal.raise_signal, signal.SIGSTOP)
