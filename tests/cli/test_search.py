from tests.harness import make_invoice_pdf, make_letter_pdf, parse_json_lines, run_mailroom


def test_search_returns_same_records_as_run(tmp_path):
    inbox, data_directory = tmp_path / "in", tmp_path / "data"
    inbox.mkdir()
    (inbox / "a.pdf").write_bytes(make_invoice_pdf("QP-1"))
    (inbox / "b.pdf").write_bytes(make_invoice_pdf("QP-2", price="7.00"))
    (inbox / "c.pdf").write_bytes(make_letter_pdf())
    first_record, second_record, _ = parse_json_lines(
        run_mailroom("run", inbox, "--data", data_directory, "--json")
    )

    def run_search(*arguments):
        return run_mailroom("search", *arguments, "--data", data_directory)

    matches = parse_json_lines(run_search("quillfeather", "paper", "--json"))
    assert [
        {key: value for key, value in match.items() if key != "match"}
        for match in sorted(matches, key=lambda line: line["source"])
    ] == [first_record, second_record]
    assert matches[0]["match"]["words"] == ["Quillfeather", "Paper"]
    assert parse_json_lines(run_search("quillfeather paper", "--json", "--limit", 1)) == matches[:1]
    assert parse_json_lines(run_search("--min-amount", "300.01", "--json")) == [second_record]
    assert "Quillfeather Paper Ltd · QP-2 · 2026-03-16 · 336.00 GBP" in run_search("336").stdout
    near_output = run_search("quilfeather").stdout
    assert near_output.startswith("Near matches") and "Matching text" in near_output

    empty_result = run_search("zebra", "--json")
    assert (empty_result.returncode, empty_result.stdout) == (0, "")
    invalid_date_result = run_search("--from", "3/4/2026")
    assert (invalid_date_result.returncode, invalid_date_result.stderr.count("\n")) == (1, 1)
