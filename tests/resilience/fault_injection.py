"""Fault injection helpers that wrap pipeline components to run an action at a chosen point."""

from contextlib import contextmanager
from unittest.mock import patch

from pipeline.database.tables import jobs
from pipeline.worker.runner import STEP_BY_STATE
from shared.errors import UnavailableError
from shared.sql_connection import get_utc_now


def run_before_next_call(owner, method_name, action):
    original_method = getattr(owner, method_name)

    def call_original(*args, **kwargs):
        setattr(owner, method_name, original_method)
        action()
        return original_method(*args, **kwargs)

    setattr(owner, method_name, call_original)


@contextmanager
def interleave_action(state, owner, method_name, action):
    """During the first step from `state`, run `action` immediately before the step calls
    `method_name` on `owner`.
    """
    step, action_results = STEP_BY_STATE[state], []

    def run_intercepted_step(services, job):
        STEP_BY_STATE[state] = step
        run_before_next_call(owner, method_name, lambda: action_results.append(action()))
        return step(services, job)

    with patch.dict(STEP_BY_STATE, {state: run_intercepted_step}):
        yield
    assert action_results


def inject_step_error(state, error):
    def raise_error(services, job):
        raise error

    return patch.dict(STEP_BY_STATE, {state: raise_error})


def advance_to_state(harness, state):
    """Process jobs until they reach `state`, and leave them due but not enqueued."""
    with inject_step_error(state, UnavailableError("Not yet.")):
        harness.drain_queues()
    with harness.services.database.begin_transaction() as connection:
        connection.execute(
            jobs.update().where(jobs.c.state == state), {"due_at": get_utc_now(), "waits": 0}
        )


def exhaust_attempts(harness):
    for _ in range(harness.services.settings.limits.attempts):
        harness.expire_delays()


def record_calls(owner, method_name):
    """Wrap `method_name` of `owner`, and return a list that receives the positional arguments of
    each call.
    """
    original_method, calls = getattr(owner, method_name), []

    def call_original(*args, **kwargs):
        calls.append(args)
        return original_method(*args, **kwargs)

    setattr(owner, method_name, call_original)
    return calls
