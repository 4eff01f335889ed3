"""`mailroom fit`, `MAILROOM_WEIGHTS`, and the alternatives that `mailroom show` prints."""

import io

import pytest
from reportlab.pdfgen.canvas import Canvas

from pipeline.engines.invoices.ranking.model import load_model
from shared.errors import MisconfiguredError
from tests.cli.test_evaluate import write_labelled_file
from tests.harness import parse_json_lines, run_mailroom


def build_pdf(index):
    """Return an invoice with two numbers, of which the labels choose the longer one."""
    canvas = Canvas(output := io.BytesIO())
    lines = [f"Wexmoor {'ABCDEFGHIJKLM'[index] * 3} Ltd", "14 Kiln Road, Leeds LS2 7EY", "INVOICE"]
    lines += [f"Invoice no. {4100 + index}", f"Invoice no. {7700112233400 + index}"]
    lines += [f"Date: {index + 1} March 2026", f"Total: GBP {index + 1}50.00"]
    for row, text in enumerate(lines):
        canvas.drawString(50, 790 - 16 * row, text)
    canvas.save()
    return output.getvalue()


def test_fitted_weights_change_selection_of_unseen_document(tmp_path):
    labelled_directory, weights_directory = tmp_path / "labelled", tmp_path / "weights"
    labelled_directory.mkdir()
    for index in range(12):
        labels = {"invoice_number": str(7700112233400 + index), "issue_date": f"{index + 1}/3/26"}
        write_labelled_file(labelled_directory, f"invoice/{index}.pdf", build_pdf(index), **labels)
    (unseen_path := tmp_path / "unseen.pdf").write_bytes(build_pdf(12))

    (summary,) = parse_json_lines(
        run_mailroom("fit", labelled_directory, "--output", weights_directory, "--json")
    )
    (before,) = parse_json_lines(
        run_mailroom("run", unseen_path, "--data", tmp_path / "a", "--json")
    )
    (after,) = parse_json_lines(
        run_mailroom(
            *("run", unseen_path, "--data", tmp_path / "b", "--json"),
            MAILROOM_WEIGHTS=str(weights_directory),
        )
    )
    shown_text = run_mailroom("show", before["id"], "--data", tmp_path / "a").stdout

    assert {name: counts["correct"] for name, counts in summary.items()} == {
        "invoice_number": 12,
        "issue_date": 12,
    }
    assert before["state"] == "NEEDS_REVIEW"
    (alternative,) = before["fields"]["invoice_number"]["alternatives"]
    assert f"{alternative['value']} ({alternative['confidence']:.2f})" in shown_text
    assert (after["state"], after["fields"]["invoice_number"]["value"]) == (
        "PUBLISHED",
        "7700112233412",
    )


def test_fit_requires_labelled_invoices(tmp_path):
    write_labelled_file(tmp_path, "invoice/a.pdf", build_pdf(0))

    result = run_mailroom("fit", tmp_path, "--output", tmp_path / "weights")

    assert (result.returncode, "with a .json file of values" in result.stderr) == (1, True)


@pytest.mark.parametrize(
    ("directory_name", "message"), [("missing", "not a directory"), ("", "not a file from")]
)
def test_invalid_weights_are_a_configuration_error(tmp_path, monkeypatch, directory_name, message):
    (tmp_path / "issue_date.json").write_text('{"weights": []}')
    monkeypatch.setenv("MAILROOM_WEIGHTS", str(tmp_path / directory_name))

    with pytest.raises(MisconfiguredError, match=message):
        load_model.__wrapped__("issue_date")
