"""From an empty data directory and a box of unknown scanned cards to published values."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.harness import MAILROOM_COMMAND, wait_until
from tests.specimens.drawing import make_scanned_pdf, simulate_scan
from tests.use_cases.card_boxes import CROPS, get_plot_values, make_plot_card_pdf
from tests.web.browser import assert_heading, drop_files, open_reviewer_session
from tests.web.test_browser import read_server_url

CARD_COUNT = 5
TIMEOUT_MILLISECONDS = 90_000


@pytest.fixture
def tab(tmp_path, browser):
    command = [*MAILROOM_COMMAND, "review", "--data", str(tmp_path), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            with open_reviewer_session(browser, read_server_url(server)) as open_tab:
                (tab := open_tab("#/teach")).set_default_timeout(TIMEOUT_MILLISECONDS)
                yield tab
        finally:
            server.terminate()


def click_button(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def pick_words(tab, input_label, text):
    tab.get_by_label(input_label, exact=True).click()
    for word in text.split():
        tab.locator(f'.word[title="{word}"]').click()
    expect(tab.get_by_label(input_label, exact=True)).to_have_value(text)


def get_row_values(row):
    return {name: cell["value"] for name, cell in row.items()}


def read_published_values(data_directory):
    """Return the fields and the table of each published card, by page number."""
    paths = data_directory.glob("published-documents/*/*.json")
    return {
        record["pages"][0]: (
            get_row_values(record["fields"]),
            [get_row_values(row) for row in record["tables"]["crops"]],
        )
        for record in (json.loads(path.read_bytes()) for path in paths)
    }


def test_unknown_box_is_taught_and_published_without_commands(tab, tmp_path):
    scans = [
        simulate_scan(make_plot_card_pdf(index), skew=0.3 * index - 0.6, seed=index)
        for index in range(CARD_COUNT)
    ]
    assert_heading(tab, "Teach")
    drop_files(tab, {"box.pdf": make_scanned_pdf(scans)})
    tab.get_by_role("link", name="Teach").click()
    tab.get_by_role("link", name=f"{CARD_COUNT} documents").click()
    expect(tab.locator(".contact-sheet img")).to_have_count(CARD_COUNT)

    click_button(tab, "Name this group")
    dialog = tab.get_by_role("dialog")
    dialog.get_by_label("Type name").fill("Plot card")
    click_button(dialog, f"File {CARD_COUNT} documents")
    expect(dialog.get_by_role("alert")).to_contain_text("Add a field")
    dialog.get_by_label("Field name").fill("Holder")
    for button, name in (("Add field", "Plot"), ("Add table", "Crops")):
        click_button(dialog, button)
        tab.keyboard.type(name)
    dialog.get_by_label("Column name").fill("Crop")
    click_button(dialog, "Add column")
    tab.keyboard.type("Rows")
    click_button(dialog, f"File {CARD_COUNT} documents")

    tab.get_by_role("link", name=f"{CARD_COUNT}: fill in the first").click()
    tab.locator("a.open", has_text="page 1").click()
    pick_words(tab, "Holder", get_plot_values(0)["holder"])
    pick_words(tab, "Plot", get_plot_values(0)["plot"])
    click_button(tab, "Add row")
    pick_words(tab, "Crop, row 1 of crops", CROPS[0])
    pick_words(tab, "Rows, row 1 of crops", "10")
    click_button(tab, "Example")
    expect(tab.locator("#toasts")).to_contain_text("Made an example")

    tab.get_by_role("link", name="Progress").click()
    published_figure = tab.locator(".figures div", has_text="Published").locator("dd")
    expect(published_figure).to_have_text(str(CARD_COUNT), timeout=TIMEOUT_MILLISECONDS)
    expect(tab.get_by_role("heading", name="Published without review: 80%")).to_be_visible()
    assert read_published_values(tmp_path) == {
        index + 1: (get_plot_values(index), [{"crop": CROPS[index], "rows": f"1{index}"}])
        for index in range(CARD_COUNT)
    }

    tab.get_by_role("link", name="Quality").click()
    tab.get_by_label("Sample size").fill("2")
    click_button(tab, "Draw a sample")
    tab.get_by_role("link", name="Check them").click()
    expect(tab.get_by_label("Holder")).not_to_be_editable()
    first_url = tab.url
    click_button(tab, "Right")
    tab.wait_for_url(lambda url: url != first_url)
    click_button(tab.locator("main:not([inert])"), "Wrong")
    tab.wait_for_url(re.compile("#/documents/"))
    expect(tab.get_by_label("Holder")).to_be_editable()
    tab.get_by_role("link", name="Quality").click()
    expect(tab.locator("tbody td")).to_have_text(
        ["Plot card", "0", "2", "1", "50%", "1.3% to 98.7%"]
    )


def test_type_without_fields_asks_for_them_before_the_card_is_filed(harness, review_app):
    harness.drop_file("type-examples/plot-card/type.toml", b"")
    harness.run_timers()
    (job,) = harness.process_file("card.pdf", make_plot_card_pdf(0))
    tab = review_app.open_tab("ann", f"#/documents/{job.id}")

    tab.get_by_role("button", name="Plot card").click()
    tab.get_by_label("Field name").fill("Holder")
    click_button(tab, "Save")

    def drain_and_check():
        harness.drain_queues()
        tab.wait_for_timeout(50)
        return harness.get_job(job).state == "NEEDS_REVIEW"

    wait_until(drain_and_check)
    tab.get_by_label("Holder", exact=True).click()
    tab.locator('.word[title="Ada"]').drag_to(tab.locator('.word[title="Quill"]'))
    expect(tab.get_by_label("Holder", exact=True)).to_have_value("Ada Quill")
    tab.locator('.word[title="Ada"]').click()
    expect(tab.get_by_label("Holder", exact=True)).to_have_value("Quill")
