"""Clusters, type definitions and automatic reprocessing, through the API."""

import json
import time
import tomllib
from datetime import timedelta

import pytest

from pipeline.database import clusters
from pipeline.use_cases import automatic_reprocessing
from pipeline.use_cases.type_examples import sync_examples
from pipeline.worker.regrouping import run_regrouping
from tests.harness import concatenate_pdfs, make_letter_pdf
from tests.use_cases.card_boxes import (
    HOLDERS,
    add_plot_examples,
    get_plot_values,
    list_clusters,
    make_box_pdf,
    make_key_card_pdf,
    make_plot_card_pdf,
    run_until_idle,
)

PLOT_FORM = {"fields": ["holder", "plot"]}


@pytest.fixture
def box(harness):
    jobs = harness.process_file("box.pdf", concatenate_pdfs(make_box_pdf(), make_letter_pdf()))
    run_until_idle(harness)
    return jobs


def list_outcomes(harness):
    return [(job.type, job.state) for job in harness.list_jobs()]


def get_type(api, name):
    return next(item for item in api.get("/api/types").json["types"] if item["name"] == name)


def read_metadata(harness, job):
    path = harness.root / ".metadata" / f"{harness.get_job(job).location}.json"
    return json.loads(path.read_text())


def test_clusters_keep_their_ids_and_are_named_in_blob_metadata(harness, api, box):
    plot_id, key_id = pages_by_id = list_clusters(harness)
    assert list(pages_by_id.values()) == [[*range(1, 9)], [*range(9, 13)]]
    assert [read_metadata(harness, job).get("cluster") for job in box] == (
        [plot_id] * 8 + [key_id] * 4 + [None]
    )
    assert read_metadata(harness, box[0])["document_id"] == box[0].id

    api.post_decision(box[0], "reject")
    (late_job,) = harness.process_file("late.pdf", make_key_card_pdf(9))
    run_until_idle(harness)

    listing = api.get("/api/clusters").json
    assert [(item["id"], item["size"]) for item in listing["clusters"]] == [
        (plot_id, 7),
        (key_id, 5),
    ]
    assert read_metadata(harness, late_job)["cluster"] == key_id
    assert api.get(f"/api/documents/{late_job.id}/thumbnail").data.startswith(b"\xff\xd8")


def test_named_cluster_waits_for_values_and_is_extracted_after_one_example(harness, api, box):
    plot_id, key_id = list_clusters(harness)
    body = {"type": "Plot Card", "form": PLOT_FORM, "excluded_ids": [box[7].id]}
    response = api.post(f"/api/clusters/{plot_id}/type", json=body)
    assert (response.status_code, response.json) == (202, {"type": "plot-card", "count": 7})
    run_until_idle(harness)

    assert get_type(api, "plot-card")["examples"] == 5
    assert list_outcomes(harness) == (
        [("plot-card", "NEEDS_REVIEW")] * 7 + [(None, "UNCLASSIFIED")] * 6
    )
    assert list(list_clusters(harness)) == [key_id]

    api.post_decision(harness.get_job(box[0]), "example", fields=get_plot_values(0))
    harness.drain_queues()
    assert run_regrouping(harness.services, timeout_seconds=60)
    harness.drain_queues()

    assert [harness.get_field_values(job) for job in box[:7]] == [*map(get_plot_values, range(7))]
    assert harness.get_job(box[7]).state == "UNCLASSIFIED"


def test_cluster_named_as_built_in_card_is_not_published_empty(harness, api, box):
    _, key_id = list_clusters(harness)
    api.post(f"/api/clusters/{key_id}/type", json={"type": "index-card"})
    run_until_idle(harness)

    assert list_outcomes(harness)[8:12] == [("index-card", "NEEDS_REVIEW")] * 4
    assert get_type(api, "index-card")["kinds"]["born"] == "date"


def test_member_that_the_examples_do_not_match_needs_approval(harness, api, box):
    plot_id, _ = list_clusters(harness)
    with harness.services.database.begin_transaction() as connection:
        clusters.save_positions(connection, [(box[12].id, plot_id, 99)])

    api.post(f"/api/clusters/{plot_id}/type", json={"type": "plot-card"})
    run_until_idle(harness)

    assert list_outcomes(harness)[:8] == [("plot-card", "PUBLISHED")] * 8
    letter = harness.get_job(box[12])
    assert (letter.type, letter.state) == ("plot-card", "NEEDS_REVIEW")
    assert api.post(f"/api/clusters/{plot_id}/type", json={"type": "x"}).status_code == 404


def test_reverse_sides_join_fronts_that_were_named_first(harness, api):
    sides = [draw(index) for index in range(4) for draw in (make_plot_card_pdf, make_key_card_pdf)]
    harness.process_file("box.pdf", concatenate_pdfs(*sides))
    run_until_idle(harness)
    ids_by_first_page = {pages[0]: key for key, pages in list_clusters(harness).items()}

    for page, body in ((1, {"type": "plot", "form": PLOT_FORM}), (2, {"type": "plot-back"})):
        api.post(f"/api/clusters/{ids_by_first_page[page]}/type", json=body)
        run_until_idle(harness)

    assert [(job.type, list(job.pages)) for job in harness.list_jobs()] == [
        ("plot", [page, page + 1]) for page in (1, 3, 5, 7)
    ]


def test_dropped_examples_reprocess_waiting_pages_once_and_in_steps(harness):
    jobs = [harness.process_file(f"{n}.pdf", make_plot_card_pdf(n))[0] for n in (6, 7, 8)]
    (letter,) = harness.process_file("letter.pdf", make_letter_pdf())
    add_plot_examples(harness, range(4))
    harness.run_timers()

    assert not run_regrouping(harness.services, timeout_seconds=0)
    harness.drain_queues()
    assert [harness.get_job(job).state for job in jobs] == ["PUBLISHED", *["UNCLASSIFIED"] * 2]

    run_until_idle(harness)
    assert [harness.get_field_values(job) for job in jobs] == [*map(get_plot_values, (6, 7, 8))]
    assert harness.get_job(letter).version == letter.version
    assert [harness.get_state_history(job).count("ROUTED") for job in jobs] == [1, 1, 1]


def test_page_in_progress_during_teaching_is_not_missed(harness):
    harness.submit_file("box.pdf", make_box_pdf(plot_count=2, key_count=0))
    while [job.state for job in harness.list_jobs()] != ["CLASSIFIED"] * 2:
        harness.handle_next_message()
    delayed_messages = list(iter(lambda: harness.services.queues.receive_message(0), None))
    add_plot_examples(harness, range(4, 8))
    sync_examples(harness.services)
    harness.drain_queues()
    assert not run_regrouping(harness.services)

    for message in delayed_messages:
        harness.services.queues.send_message(*message)
    run_until_idle(harness)
    assert list_outcomes(harness) == [("plot-card", "PUBLISHED")] * 2


def test_waiting_cards_are_extracted_again_when_approvals_double(harness, api, monkeypatch):
    harness.drop_file("type-examples/plot-card/type.toml", b'[form]\nfields = ["holder", "plot"]')
    add_plot_examples(harness, range(6, 10), with_values=False)
    run_until_idle(harness)
    jobs = harness.process_file("box.pdf", make_box_pdf(plot_count=6, key_count=0))
    api.post_decision(jobs[5], "correct", fields={"holder": "Typed Name"})

    def approve_and_count_extractions(index):
        api.post_decision(harness.get_job(jobs[index]), "approve", fields=get_plot_values(index))
        harness.drain_queues()
        automatic_reprocessing.reprocess_waiting_documents(harness.services, time.monotonic() + 60)
        harness.drain_queues()
        return harness.get_state_history(jobs[5]).count("ROUTED")

    harness.drain_queues()
    assert approve_and_count_extractions(0) == 2
    assert harness.get_field_values(jobs[5]) == get_plot_values(5) | {"holder": "Typed Name"}
    assert approve_and_count_extractions(1) == 2
    monkeypatch.setattr(automatic_reprocessing, "APPROVAL_DELAY", timedelta(0))
    assert approve_and_count_extractions(2) == 3
    assert approve_and_count_extractions(3) == 4
    assert approve_and_count_extractions(4) == 4


def test_editing_a_type_keeps_its_comments_and_other_settings(harness, api):
    source = (
        '\ufeff# Ours\r\nrequired = ["old", "plot"]\r\n[form]\r\nfields = ["old", "plot"]\r\n'
        "[fields.plot]\r\ndigits_only = true # always\r\n[fields.old]\r\nkind = 'code'\r\n"
    )
    harness.drop_file("type-examples/Plot Card/type.toml", source.encode())
    harness.run_timers()
    form = {
        "fields": ["plot", 'الاسم "x"'],
        "tables": {"crops": ["crop", "sown"]},
        "kinds": {"plot": "code", "sown": "date"},
    }
    body = form | {"version": get_type(api, "plot-card")["version"]}

    assert api.post("/api/types/plot-card", json=body).status_code == 202
    assert api.get("/api/types").json["saving"] == ["plot-card"]
    harness.drain_queues()

    saved_source = (harness.root / "type-examples/Plot Card/type.toml").read_text()
    assert "# Ours" in saved_source and "# always" in saved_source
    assert tomllib.loads(saved_source) == {
        "required": ["plot"],
        "form": {"fields": form["fields"], "tables": form["tables"]},
        "fields": {"plot": {"digits_only": True, "kind": "code"}, "sown": {"kind": "date"}},
    }
    assert get_type(api, "plot-card")["tables"] == form["tables"]
    assert api.post("/api/types/plot-card", json=body).status_code == 409


def test_column_that_is_empty_on_the_first_example_stays_in_the_form(harness, api):
    (job,) = harness.process_file("card.pdf", make_plot_card_pdf(0))
    tables = {"crops": ["crop", "rows", "remark"]}
    api.post("/api/types", json={"name": "Plot card", **PLOT_FORM, "tables": tables})
    harness.drain_queues()
    api.post_decision(job, "type", type="plot-card")
    harness.drain_queues()
    assert harness.get_job(job).state == "NEEDS_REVIEW"
    words = api.get(f"/api/documents/{job.id}/pages/1/words").json["words"]
    assert HOLDERS[0] in " ".join(word["text"] for word in words)

    rows = [{"values": {"crop": "Beans", "rows": "10"}}]
    api.post_decision(
        harness.get_job(job), "example", fields=get_plot_values(0), tables={"crops": rows}
    )
    run_until_idle(harness)

    assert api.get_document(job)["form"]["tables"] == tables
    body = {"version": get_type(api, "plot-card")["version"], "fields": ["plot"], "tables": tables}
    assert '"holder" cannot be removed' in api.post("/api/types/plot-card", json=body).json["error"]


def test_invalid_type_is_refused_and_writes_nothing(harness, api):
    for body, expected_message in [
        ({"name": "!!"}, "1 to 100 letters"),
        ({"name": "Rejected"}, "reserved"),
        ({"name": "Master Cards"}, "already exists"),
        ({"name": "invoice"}, "cannot be changed"),
        ({"name": "a", "fields": ["x", " x "]}, "given twice"),
        ({"name": "a", "fields": ["x"], "tables": {"x": ["y"]}}, "given twice"),
        ({"name": "a", "fields": ["x\x07"]}, "printable"),
        ({"name": "a", "tables": {"t": []}}, "at least one column"),
        ({"name": "a", "kinds": {"x": "date"}}, "no field or column"),
    ]:
        assert expected_message in api.post("/api/types", json=body).json.get("error", ""), body
    assert harness.list_blobs("type-examples") == []
