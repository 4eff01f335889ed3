"""Page progress and quality samples, through the API and the commands."""

import math
from datetime import timedelta

import pytest

from pipeline.database import form_approvals
from pipeline.database.tables import events, jobs
from pipeline.domain.error_rates import compute_interval
from shared.sql_connection import get_utc_now
from tests.engines.containers.builders import make_zip
from tests.harness import make_invoice_pdf, make_letter_pdf, parse_json_lines, run_mailroom
from tests.use_cases.card_boxes import (
    add_plot_examples,
    get_plot_values,
    make_box_pdf,
    run_until_idle,
)

COUNT_NAMES = ("pages", "done", "published", "waiting", "published_without_review")


def get_counts(progress):
    return tuple(progress[name] for name in COUNT_NAMES)


def test_progress_counts_each_page_once_for_each_upload(harness, api):
    archive = make_zip({"a.pdf": make_invoice_pdf("QP-1"), "b.pdf": make_letter_pdf()})
    harness.process_file("batch.zip", archive)
    with harness.services.database.begin_transaction() as connection:
        connection.execute(jobs.update(), {"created_at": get_utc_now() - timedelta(days=10)})
    (invoice,) = harness.process_file("invoice.pdf", make_invoice_pdf("QP-2", price="7.00"))

    for decision in ("correct", "approve"):
        response = api.post_decision(invoice, decision, fields={"purchase_order": "PO-7"})
        harness.drain_queues()
        invoice = harness.get_job(response.json["documents"][0]["id"])
        assert api.get("/api/progress").json["overall"]["pages"] == 3

    report = api.get("/api/progress").json
    assert get_counts(report["overall"]) == (3, 3, 2, 1, 1)
    assert [(upload["source"], get_counts(upload)) for upload in report["uploads"]] == [
        ("invoice.pdf", (1, 1, 1, 0, 0)),
        ("batch.zip", (2, 2, 1, 1, 1)),
    ]
    shares = [interval["share_without_review"] for interval in report["history"]]
    assert (report["interval_seconds"], shares) == (86400, [0.5, *[None] * 9, 0])
    assert report["overall"]["seconds_left"] == 0


def test_time_left_follows_the_pages_of_a_file_that_is_being_read(harness, api):
    assert api.get("/api/progress").json["overall"]["pages"] == 0
    harness.submit_file("box.pdf", make_box_pdf())
    assert api.get("/api/progress").json["overall"]["seconds_left"] is None
    for _ in range(3):
        harness.handle_next_message()
    with harness.services.database.begin_transaction() as connection:
        connection.execute(events.update(), {"at": get_utc_now() - timedelta(seconds=100)})

    (upload,) = api.get("/api/progress").json["uploads"]

    # 4 of 12 pages were read in 100 seconds, which is a sixth of the work.
    assert get_counts(upload) == (12, 0, 0, 0, 0)
    assert upload["seconds_left"] == pytest.approx(500, rel=0.1)
    assert upload["pages_per_minute"] == pytest.approx(1.2, abs=0.1)


@pytest.fixture
def published_cards(harness):
    add_plot_examples(harness, range(6, 10))
    run_until_idle(harness)
    return harness.process_file("box.pdf", make_box_pdf(plot_count=6, key_count=1))[:6]


def post_verdict(api, job, verdict):
    return api.post(f"/api/samples/{job.id}", json={"version": job.version, "verdict": verdict})


def test_verdicts_give_error_rate_revision_and_calibration_evidence(harness, api, published_cards):
    right, wrong, revised, retracted, pending, reviewed = published_cards
    api.post_decision(reviewed, "approve")
    harness.drain_queues()
    response = api.post("/api/samples", json={"count": 3, "type": "plots"})
    assert "'plots' is not a known type" in str(response.json)
    draws = [api.post("/api/samples", json={"count": 3}).json["document_ids"] for _ in range(3)]
    assert [len(ids) for ids in draws] == [3, 2, 0]
    assert {*draws[0], *draws[1]} == {job.id for job in published_cards[:5]}

    assert post_verdict(api, right, "right").status_code == 200
    assert post_verdict(api, right, "wrong").status_code == 409
    assert "already has" in post_verdict(api, harness.get_job(right), "wrong").json["error"]
    revision_id = post_verdict(api, wrong, "wrong").json["documents"][0]["id"]
    api.post_decision(revised, "approve", fields={"holder": "Clea Marsh"})
    api.post_decision(retracted, "reject")
    harness.drain_queues()
    assert harness.get_job(revision_id).state == "NEEDS_REVIEW"
    api.post_decision(harness.get_job(revision_id), "approve", fields={"holder": "Bram Ozier"})
    harness.drain_queues()

    report = api.get("/api/samples").json
    assert [document["id"] for document in report["documents"]] == [pending.id]
    assert report["types"] == [
        {
            **{"type": "plot-card", "pending": 1, "checked": 4, "wrong": 3, "error_rate": 0.75},
            "interval": pytest.approx([0.1941, 0.9937], abs=1e-4),
        }
    ]
    assert harness.get_job(wrong).superseded_by == revision_id
    with harness.services.database.open_connection() as connection:
        cards = form_approvals.list_approved_cards(connection, "plot-card", 10)
    cards_by_id = {card.id: card for card in cards}
    assert cards_by_id[right.id].values.fields == get_plot_values(0)
    assert cards_by_id[revision_id].values.fields["holder"] == "Bram Ozier"
    assert "Bram Osier" in str(cards_by_id[revision_id].readings)


def test_commands_name_a_cluster_report_progress_and_draw_a_sample(harness):
    harness.process_file("box.pdf", make_box_pdf(plot_count=5, key_count=3))
    data_option = ("--data", harness.root)

    plots, keys = parse_json_lines(run_mailroom("clusters", "--json", *data_option))
    assert list(plots) == ["id", "document_ids"]
    assert sorted(keys["document_ids"]) == sorted(job.id for job in harness.list_jobs()[5:])

    assert run_mailroom("clusters", plots["id"], "--type", "Plot", *data_option).returncode == 0
    status_lines = [
        line.split() for line in run_mailroom("status", *data_option).stdout.split("\n")
    ]
    assert ["box.pdf", "8", "8", "5", "3"] in [line[:5] for line in status_lines]

    result = run_mailroom("sample", "--count", 9, "--type", "plots", *data_option)
    assert result.returncode == 1
    assert "'plots' is not a known type" in result.stderr

    result = run_mailroom("sample", "--count", 9, "--type", "Plot", "--json", *data_option)
    assert sorted(parse_json_lines(result)[0]["document_ids"]) == sorted(plots["document_ids"])
    assert "Drew 5 of 9" in result.stderr


@pytest.mark.parametrize("sample_size", [1, 7, 60])
def test_interval_covers_every_true_rate_with_95_percent_probability(sample_size):
    intervals = [compute_interval(count, sample_size) for count in range(sample_size + 1)]
    assert intervals[0] == pytest.approx((0, 1 - 0.025 ** (1 / sample_size)))
    for rate in (0.001, 0.02, 0.3, 0.5, 0.97):
        coverage = sum(
            math.comb(sample_size, count) * rate**count * (1 - rate) ** (sample_size - count)
            for count, (low, high) in enumerate(intervals)
            if low <= rate <= high
        )
        assert coverage >= 0.95
