import json

import pytest

from pipeline.domain.document_types import ExampleValues
from pipeline.domain.validation.key_fields import KEY_FIELDS
from pipeline.engines.catalog.definition_parser import parse_values
from pipeline.use_cases.calibration import compute_calibration, compute_threshold_curve
from pipeline.use_cases.evaluation import Evaluation, evaluate_file
from tests.harness import make_invoice_pdf, make_letter_pdf, parse_json_lines, run_mailroom


def write_labelled_file(directory, name, content, **fields):
    (path := directory / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    if fields:
        path.with_suffix(".json").write_text(json.dumps({"fields": fields}), encoding="utf-8-sig")


def test_reports_accuracy_metrics_without_publishing(tmp_path, webhook):
    write_labelled_file(
        tmp_path,
        "invoices/a.pdf",
        make_invoice_pdf(),
        issue_date="16 March 2026",
        total_amount="300.00",
    )
    write_labelled_file(
        tmp_path, "invoices/b.pdf", make_invoice_pdf("QP-1002"), invoice_number="QP-1003"
    )
    write_labelled_file(tmp_path, "invoices/c.pdf", make_letter_pdf(), invoice_number="1")
    write_labelled_file(tmp_path, "unclassified/d.pdf", make_invoice_pdf("QP-1004"))
    (result,) = parse_json_lines(
        run_mailroom("evaluate", tmp_path, "--json", MAILROOM_WEBHOOK_URL=webhook.url)
    )

    misses, calibration = result.pop("misses"), result.pop("calibration")
    assert (sum(row["right"] for row in calibration), sum(row["of"] for row in calibration)) == (
        2,
        3,
    )
    assert result.pop("thresholds")[1] == {
        "threshold": 0.8,
        "trusted": 2,
        "trusted_but_wrong": 1,
        "of": 3,
    }
    assert {name: (metric["count"], metric["of"]) for name, metric in result.items()} == {
        "routed_right": (2, 3),
        "misfiled": (1, 3),
        "values_right": (2, 4),
        "trusted": (2, 3),
        "trusted_but_wrong": (1, 2),
    }
    assert {"source": "invoices/b.pdf", "miss": "trusted but wrong"} in misses
    assert webhook.posts == []


def test_reports_unknown_type(tmp_path):
    write_labelled_file(tmp_path, "Loan Slip/a.pdf", make_letter_pdf())

    assert "Teach loan-slip with --examples" in run_mailroom("evaluate", tmp_path).stderr


def test_matches_rows_by_similarity_and_penalizes_extra_row():
    rows = [
        {"name": {"text": name, "value": name, "confidence": 0.9}}
        for name in ("Ghost", "ADA", "Ben")
    ]
    record = {"type": "card", "fields": {}, "tables": {"members": rows}, "findings": []}
    expected_values = ExampleValues(tables={"members": [{"name": "Ada"}, {"name": "Ben"}]})
    evaluate_file(evaluation := Evaluation(), "a.pdf", [record], "card", expected_values)

    assert (evaluation.hits["values_right"], evaluation.sample_counts["values_right"]) == (2, 3)
    assert evaluation.hits["trusted_but_wrong"] == 1


@pytest.mark.parametrize(
    ("label", "expected_hits"), [("300", 1), ("300.0", 1), ("30", 0), ("300.01", 0)]
)
def test_amount_label_may_omit_trailing_zeros(label, expected_hits):
    total = {"total_amount": {"text": "£300.00", "value": "300.00", "confidence": 0.9}}
    record = {"type": "invoice", "fields": total, "tables": {}, "findings": []}
    expected_values = parse_values(b'{"fields": {"total_amount": %s}}' % label.encode())
    evaluate_file(evaluation := Evaluation(), "a.pdf", [record], "invoice", expected_values)

    assert evaluation.hits["values_right"] == expected_hits


def test_threshold_curve_ignores_only_findings_that_depend_on_threshold():
    evaluation = Evaluation()
    for confidence, code, label in [
        (0.75, "doubtful-field", "other"),
        (0.92, None, "x"),
        (1.0, "ambiguous-date", "x"),
    ]:
        cell = {"text": "x", "value": "x", "confidence": confidence}
        record = {
            "type": "receipt",
            "fields": dict.fromkeys(KEY_FIELDS["receipt"], cell),
            "tables": {},
            "findings": [{"kind": "reading", "code": code}] if code else [],
        }
        labels = ExampleValues({"supplier_name": label})
        evaluate_file(evaluation, "a.pdf", [record], "receipt", labels)

    curve = compute_threshold_curve(evaluation.document_outcomes)
    assert {row["threshold"]: (row["trusted"], row["trusted_but_wrong"]) for row in curve} == {
        **{0.7: (2, 1), 0.95: (0, 0), 0.98: (0, 0)},
        **dict.fromkeys((0.8, 0.85, 0.9), (1, 0)),
    }
    assert [
        (row["from"], row["mean_confidence"], row["right"])
        for row in compute_calibration(evaluation.value_outcomes)
    ] == [(0.7, 0.75, 0), (0.9, 0.92, 1), (0.95, 1.0, 1)]
