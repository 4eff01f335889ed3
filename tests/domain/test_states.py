import pytest

from pipeline.database import jobs
from pipeline.domain.states import (
    STAGE_BY_STATE,
    TRANSITIONS,
    InvalidTransitionError,
    State,
    can_transition,
)
from pipeline.runtime.unit_of_work import open_transaction
from pipeline.worker.runner import STEP_BY_STATE
from tests.harness import make_invoice_pdf


def test_all_states_are_reachable_and_active_states_have_step_and_failure_transition():
    assert set().union(*TRANSITIONS.values()) == set(State)
    assert STEP_BY_STATE.keys() == STAGE_BY_STATE.keys()
    assert all(can_transition(state, State.FAILED) for state in STAGE_BY_STATE)


def test_invalid_transition_raises_and_leaves_job_unchanged(harness):
    (job,) = harness.process_file("wrong.pdf", make_invoice_pdf(total_error=90))
    history = harness.get_state_history(job)

    with pytest.raises(InvalidTransitionError), open_transaction(harness.services) as transaction:
        jobs.transition_job(transaction, job, State.PUBLISHED)
    assert (harness.get_job(job), harness.get_state_history(job)) == (job, history)
