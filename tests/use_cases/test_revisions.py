"""Correction, retyping, retraction and regrouping of published documents."""

import json
import random
from contextlib import closing

import pytest
from sqlalchemy import text

from pipeline.database import job_queries, search
from pipeline.domain.corrections import Correction
from pipeline.domain.fields import Field
from pipeline.use_cases import decisions, integrity, reprocessing, revisions
from pipeline.use_cases.health import count_jobs_by_status
from pipeline.use_cases.search_criteria import parse_criteria
from shared.errors import ConflictError, RefusedError
from shared.settings import WebhookSettings
from tests.engines.containers.builders import make_zip
from tests.harness import PipelineHarness, concatenate_pdfs, make_invoice_pdf, make_letter_pdf
from tests.ledger import build_ledger
from tests.resilience.invariants import assert_consistent
from tests.use_cases.test_type_examples import add_loan_slip_examples, make_loan_slip_pdf
from tests.web.documents import build_card_pdf


@pytest.fixture(autouse=True)
def configure_webhook(harness, webhook):
    harness.override_settings(webhook=WebhookSettings(webhook.url))


@pytest.fixture
def invoice(harness):
    return harness.process_file("invoice.pdf", make_invoice_pdf())[0]


def make_correction(**values):
    cells = {name: Field(value, value, 1.0, origin="person") for name, value in values.items()}
    return Correction(cells)


def decide(harness, decision, job, *arguments, **options):
    """Apply `decision` to the current `job`, run the workers, and return the resulting jobs."""
    result = decision(harness.services, harness.get_job(job), *arguments, **options)
    harness.drain_queues()
    return list(map(harness.get_job, result)) if type(result) is list else harness.get_job(result)


def approve(harness, job, **values):
    return decide(harness, decisions.amend_document, job, make_correction(**values), "ann", True)


def get_booked_numbers(webhook):
    records = build_ledger(webhook.posts).values()
    return sorted(record["fields"]["invoice_number"]["value"] for record in records)


def test_correction_starts_from_published_values_and_supersedes(harness, webhook, invoice):
    first_revision = approve(harness, invoice, buyer_name="The Archive")
    second_revision = approve(harness, first_revision, invoice_number="QP-1002")

    (record,) = build_ledger(webhook.posts).values()
    assert (record["key"], record["supersedes"]) == (second_revision.id, first_revision.id)
    assert (record["source"], record["pages"], record["approved_by"]) == ("invoice.pdf", [1], "ann")
    assert record["fields"]["buyer_name"]["value"] == "The Archive"
    assert harness.list_blobs("invoices") == [second_revision.location]
    assert_consistent(harness.services)


def test_superseded_version_is_left_out_of_lists_and_sums(tmp_path, sandbox, database_url):
    harness = PipelineHarness(tmp_path / "other", sandbox, database_url)
    with closing(harness.services.database) as database:
        pdfs = [make_invoice_pdf(number) for number in ("QP-1", "QP-2")]
        first, second = harness.process_file("post.pdf", concatenate_pdfs(*pdfs))
        revision = approve(harness, first, buyer_name="The Archive")
        retraction = decide(harness, decisions.reject_document, second, "ann")

        (reported_jobs,) = job_queries.iterate_jobs_of_uploads(database, [first.upload_id])
        assert reported_jobs == [revision, retraction]
        with database.open_connection() as connection:

            def find_ids(**filters):
                jobs = search.search_jobs(connection, parse_criteria("", filters), 10)
                return {job.id for job in jobs}

            assert find_ids(state="published") == {revision.id}
            assert find_ids(state="superseded") == {first.id, second.id}
            assert find_ids(reason="retracted") == {retraction.id}
            assert search.count_matches(connection, parse_criteria("", {}), 10) == 2
            assert sum(group["count"] for group in count_jobs_by_status(connection)) == 2
            query = text("SELECT value FROM document_values WHERE name = 'total_amount'")
            assert connection.scalars(query).all() == ["300.00"]
        results = integrity.verify_jobs(harness.services, harness.list_jobs())
        assert [damage for _, damages in results for damage in damages] == []


def test_published_document_has_one_revision_at_a_time(harness, webhook, invoice):
    revision = decide(harness, decisions.amend_document, invoice, make_correction(iban=""), "ann")
    assert (revision.state, len(webhook.posts)) == ("NEEDS_REVIEW", 1)
    with pytest.raises(RefusedError, match=revision.id):
        decide(harness, decisions.reject_document, invoice, "omar")

    decide(harness, decisions.reject_document, revision, "ann")
    assert list(build_ledger(webhook.posts)) == [invoice.id]
    with pytest.raises(ConflictError):
        decisions.reject_document(harness.services, invoice, "omar")
    assert approve(harness, invoice, buyer_name="The Archive").state == "PUBLISHED"


def test_retraction_is_published_and_can_be_undone(harness, webhook, invoice):
    retraction = decide(harness, decisions.reject_document, invoice, "ann", "Not ours.")
    record = json.loads(webhook.posts[-1].body)
    assert (record["retracted"], record["supersedes"]) == (True, invoice.id)
    assert (record["fields"], record["tables"], record["pages"]) == ({}, {}, [1])
    assert (retraction.state, harness.list_blobs("invoices")) == ("REJECTED", [])

    assert approve(harness, retraction).supersedes == retraction.id
    assert get_booked_numbers(webhook) == ["QP-1001"]
    assert_consistent(harness.services)


@pytest.mark.parametrize("is_retried", [True, False])
def test_refused_retraction_is_retried_or_discarded(harness, webhook, invoice, is_retried):
    webhook.queued_responses.append(422)
    retraction = decide(harness, decisions.reject_document, invoice, "ann")
    assert (retraction.state, harness.get_job(invoice).superseded_by) == ("NEEDS_REVIEW", None)

    decision = decisions.retry_job if is_retried else decisions.reject_document
    decide(harness, decision, retraction, "ann")
    assert len(webhook.posts) == 2 + is_retried
    assert harness.list_blobs("invoices") == ([] if is_retried else [invoice.location])
    assert_consistent(harness.services)


def refuse_file_that_supersedes(harness, webhook, revision):
    pdf = make_invoice_pdf(price="6.00")
    (corrected_job,) = harness.process_file("new.pdf", pdf, supersedes=revision.id)
    webhook.queued_responses.append(422)
    refused_job = approve(harness, corrected_job)
    # The destination has booked only the first post.
    del webhook.posts[1:]
    return refused_job


@pytest.mark.parametrize("is_retraction", [False, True])
@pytest.mark.parametrize("is_retried", [False, True])
def test_refused_file_reinstates_pending_revision(
    harness, webhook, invoice, is_retraction, is_retried
):
    if is_retraction:
        webhook.queued_responses.append(422)
        revision = decide(harness, decisions.reject_document, invoice, "ann")
    else:
        correction = make_correction(buyer_name="The Archive")
        revision = decide(harness, decisions.amend_document, invoice, correction, "ann")
    corrected_job = refuse_file_that_supersedes(harness, webhook, revision)

    reinstated_job = harness.get_job(revision)
    assert (reinstated_job.state, reinstated_job.superseded_by) == ("NEEDS_REVIEW", None)
    assert reinstated_job.findings == revision.findings
    if is_retried:
        current_job = decide(harness, decisions.retry_job, corrected_job, "ann")
        assert harness.get_job(revision).superseded_by == current_job.id
    else:
        decide(harness, decisions.reject_document, corrected_job, "ann")
        decide(harness, decisions.reject_document, revision, "ann")
        current_job = approve(harness, invoice, buyer_name="The Library")
    assert (current_job.state, current_job.supersedes) == ("PUBLISHED", invoice.id)
    assert build_ledger(webhook.posts).keys() == {current_job.id}
    assert_consistent(harness.services)


def test_reinstated_retraction_can_be_retried(harness, webhook, invoice):
    webhook.queued_responses.append(422)
    retraction = decide(harness, decisions.reject_document, invoice, "ann")
    corrected_job = refuse_file_that_supersedes(harness, webhook, retraction)
    decide(harness, decisions.reject_document, corrected_job, "ann")

    decide(harness, decisions.retry_job, retraction, "ann")

    assert harness.get_job(invoice).superseded_by == retraction.id
    assert not build_ledger(webhook.posts)
    assert_consistent(harness.services)


def test_retyping_as_an_unposted_type_retracts_without_its_values(harness, webhook, invoice):
    card = decide(harness, decisions.set_document_type, invoice, "index-card", "ann")
    assert harness.list_blobs("invoices") == []
    approve(harness, card, name="Salim Haddad")
    assert approve(harness, card).state == "PUBLISHED"

    assert build_ledger(webhook.posts) == {}
    assert b"Haddad" not in webhook.posts[-1].body


def test_merge_supersedes_one_and_retracts_the_other(harness, webhook):
    pdfs = [make_invoice_pdf(number) for number in ("QP-1", "QP-2", "QP-3")]
    first, second, _ = harness.process_file("post.pdf", concatenate_pdfs(*pdfs))
    second = approve(harness, second, purchase_order="PO-7")
    merged = decide(harness, reprocessing.merge_documents, first, second, "ann")
    assert harness.get_field_values(merged)["purchase_order"] == "PO-7"
    assert approve(harness, merged, invoice_number="QP-1").supersedes == first.id
    assert get_booked_numbers(webhook) == ["QP-1", "QP-3"]

    parts = decide(harness, reprocessing.split_document, merged, 2, "ann")
    decide(harness, decisions.reject_document, parts[0], "ann")
    approve(harness, parts[1], invoice_number="QP-2")
    assert get_booked_numbers(webhook) == ["QP-2", "QP-3"]
    assert_consistent(harness.services)


def test_only_the_matching_document_of_an_upload_supersedes(harness, webhook, invoice):
    pdfs = [make_invoice_pdf(number, price="6.00") for number in ("QP-7", "QP-1001", "QP-8")]
    scan = harness.process_file("scan.pdf", concatenate_pdfs(*pdfs), supersedes=invoice.id)
    assert [job.supersedes for job in scan] == [None, invoice.id, None]

    other_choice = decide(harness, revisions.designate_version, scan[0], True, "ann")
    assert "whose number is QP-1001, not QP-7" in other_choice.findings[0].message
    assert harness.get_job(scan[1]).supersedes is None
    decide(harness, revisions.designate_version, scan[1], True, "ann")
    for job in scan:
        approve(harness, job)
    assert get_booked_numbers(webhook) == ["QP-1001", "QP-7", "QP-8"]


def test_reextraction_keeps_an_approval(harness):
    (card,) = harness.process_file("card.pdf", build_card_pdf())
    approved_card = approve(harness, card)
    assert reprocessing.reextract_documents(harness.services, "master-card", "ann") == 0
    assert (harness.get_job(card), approved_card.state) == (approved_card, "PUBLISHED")


@pytest.mark.parametrize("outcome", ["approved", "discarded", "extracted again"])
def test_uncertain_reextraction_waits_as_a_revision(harness, outcome):
    def reextract_with_required_fields(*names):
        definition = f"required = {json.dumps(names)}".encode()
        harness.drop_file("type-examples/Loan Slip/type.toml", definition)
        harness.run_timers()
        assert reprocessing.reextract_documents(harness.services, "loan-slip", "ann") == 1
        harness.drain_queues()

    add_loan_slip_examples(harness, with_values=False)
    (card,) = harness.process_file("slip.pdf", make_loan_slip_pdf(5))
    add_loan_slip_examples(harness)
    reextract_with_required_fields("desk")
    (revision,) = (job for job in harness.list_jobs() if job.supersedes == card.id)
    assert (harness.get_job(card).state, harness.get_field_values(card)) == ("PUBLISHED", {})
    assert (revision.state, revision.reason) == ("NEEDS_REVIEW", "missing-field")
    assert harness.get_field_values(revision)["borrower"] == "Finn Rowe"

    if outcome == "approved":
        approve(harness, revision, desk="7")
    elif outcome == "discarded":
        decide(harness, decisions.reject_document, revision, "ann")
    else:
        reextract_with_required_fields()
    (current_job,) = (job for job in harness.list_jobs() if not job.superseded_by)
    expected_job = card if outcome == "discarded" else revision
    assert (current_job.id, current_job.state) == (expected_job.id, "PUBLISHED")
    assert_consistent(harness.services)


@pytest.mark.parametrize("seed", range(3))
def test_random_decisions_leave_the_destination_equal_to_sql(harness, webhook, seed):
    rng = random.Random(seed)
    pdfs = (make_invoice_pdf("QP-1"), make_invoice_pdf("QP-2"), make_letter_pdf())
    harness.process_file("post.pdf", concatenate_pdfs(*pdfs))

    def list_current_jobs():
        return [job for job in harness.list_jobs() if not job.superseded_by]

    for step in range(25):
        job, other_job = rng.choices(list_current_jobs(), k=2)
        decision, *arguments = rng.choice(
            [
                (decisions.amend_document, make_correction(buyer_name=f"B{step}"), "ann", True),
                (decisions.amend_document, make_correction(buyer_name=f"B{step}"), "ann", False),
                (decisions.set_document_type, rng.choice(["invoice", "receipt"]), "ann"),
                (decisions.reject_document, "ann"),
                (reprocessing.merge_documents, other_job, "ann"),
                (reprocessing.merge_documents, rng.choice(list_current_jobs()), "ann"),
                (reprocessing.split_document, job.pages[-1], "ann"),
            ]
        )
        try:
            decide(harness, decision, job, *arguments)
        except RefusedError:
            continue
        published_ids = {job.id for job in list_current_jobs() if job.state == "PUBLISHED"}
        assert build_ledger(webhook.posts).keys() == published_ids
        assert_consistent(harness.services)


def test_refused_retraction_after_a_merge_is_listed(harness, webhook):
    pdfs = [make_invoice_pdf(number) for number in ("QP-1", "QP-2")]
    first, second = harness.process_file("post.pdf", concatenate_pdfs(*pdfs))
    webhook.queued_responses.append(401)
    merged = decide(harness, reprocessing.merge_documents, first, second, "ann")
    with harness.services.database.open_connection() as connection:
        criteria = parse_criteria("", {"state": "waiting", "reason": "destination-refused"})
        (retraction,) = search.search_jobs(connection, criteria, 10)

    approve(harness, merged, invoice_number="QP-1")
    assert decide(harness, decisions.retry_job, retraction, "ann").superseded_by == merged.id
    assert get_booked_numbers(webhook) == ["QP-1"]
    assert_consistent(harness.services)


def upload_zip_as_version(harness, predecessor, *numbers):
    pdfs = {f"{number}.pdf": make_invoice_pdf(number, price="6.00") for number in numbers}
    harness.process_file("new.zip", make_zip(pdfs), supersedes=predecessor.id)
    return [job for job in harness.list_jobs() if job.root_id]


def test_only_the_matching_member_of_an_archive_supersedes(harness, webhook, invoice):
    members = upload_zip_as_version(harness, invoice, "QP-1001", "QP-7", "QP-8")
    assert [job.supersedes for job in members] == [invoice.id, None, None]
    assert "uploaded as a new version" in members[1].findings[-1].message

    decide(harness, revisions.designate_version, members[1], True, "ann")
    assert harness.get_job(members[0]).supersedes is None
    decide(harness, revisions.designate_version, members[0], True, "ann")
    for job in members:
        approve(harness, job)
    assert get_booked_numbers(webhook) == ["QP-1001", "QP-7", "QP-8"]


def test_only_member_of_an_archive_supersedes_despite_its_number(harness, webhook, invoice):
    approve(harness, *upload_zip_as_version(harness, invoice, "QP-7"))
    assert get_booked_numbers(webhook) == ["QP-7"]


def test_members_that_replace_an_unusable_file_do_not_supersede_each_other(harness, webhook):
    (unusable_file,) = harness.process_file("old.zip", make_zip({"a.pdf": b"x" * 99})[:60])
    for job in upload_zip_as_version(harness, unusable_file, "QP-7", "QP-8"):
        approve(harness, job)
    assert harness.get_job(unusable_file).state == "REJECTED"
    assert get_booked_numbers(webhook) == ["QP-7", "QP-8"]


def test_revision_is_not_a_duplicate_of_its_predecessors_copy(harness, webhook, invoice):
    (copy,) = harness.process_file("copy.pdf", make_invoice_pdf() + b"\n")
    assert copy.state == "NEEDS_REVIEW"
    assert approve(harness, invoice, buyer_name="The Archive").state == "PUBLISHED"
    decide(harness, decisions.amend_document, copy, Correction(), "ann")
    assert harness.get_job(copy).findings[0].code == copy.findings[0].code
