import json
import re
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.document_types import (
    ExampleFiles,
    ExampleValues,
    FieldRule,
    normalize_type_name,
)
from pipeline.domain.pages import Page
from pipeline.engines.catalog.builder import build_catalog
from shared.storage.names import BUILT_IN_TYPE_CONTAINERS, SYSTEM_CONTAINERS

PAGE = Page(1, 100, 60)
VALUES = b'{"fields": {"origin": "Tarn"}}'


def build_test_catalog(files, pages=("pass/a.jpg",)):
    return build_catalog(ExampleFiles({name: [PAGE] for name in pages}, files))


def test_empty_catalog_has_built_in_types_and_no_examples():
    catalog = build_catalog(ExampleFiles())
    assert {name: definition.container for name, definition in catalog.types.items()} == (
        BUILT_IN_TYPE_CONTAINERS
    )
    assert catalog.examples == catalog.problems == ()


def test_empty_catalog_imports_no_heavy_library():
    code = (
        "import sys; from pipeline.engines.catalog.builder import *; build_catalog(ExampleFiles());"
        "print(sorted({'numpy', 'PIL', 'cv2', 'pypdfium2', 'babel'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("directory_name", "name"),
    [
        ("Master Card", "master-card"),
        ("MASTER_CARDS", "master-card"),
        ("invoices", "invoice"),
        (" Ration card (1950) ", "ration-card-1950"),
        ("ration_card", "ration_card"),
        ("Fiche d'e\u0301tat", "fiche-d-état"),
        ("بطاقة عائلة", "بطاقة-عائلة"),
        ("राशन कार्ड", "राशन-कार्ड"),
        ("???", ""),
    ],
)
def test_derives_type_name_from_directory_name(directory_name, name):
    assert normalize_type_name(directory_name) == name


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.text(max_size=80) | st.sampled_from([*SYSTEM_CONTAINERS, "a b", "a_b", "é"])))
def test_allocates_valid_unique_container_per_type(directory_names):
    types = build_test_catalog(
        {}, [f"{directory_name}/a.jpg" for directory_name in directory_names]
    ).types
    containers = [definition.container for definition in types.values()]
    assert len({*containers, *SYSTEM_CONTAINERS}) == len(containers) + len(SYSTEM_CONTAINERS)
    assert all(
        re.fullmatch(r"(?=.{3,63}$)[a-z0-9]+(-[a-z0-9]+)*", container) for container in containers
    )
    assert all(normalize_type_name(name) == name for name in types)


@pytest.mark.parametrize(
    "content",
    [
        '{"fields": {"code": "190.50", "note": ""}, "tables": {"rows": [{"born": "1921"}]}}',
        '\ufeff{"fields": {"code": 190.50, "note": null},\r\n"tables": {"rows": [{"born": 1921}]}}',
        '{"fields": {" code ": " 190.50 ", "note": []}, "tables": {"rows": [{"born": 1921}, {}]}}',
    ],
)
def test_parses_equivalent_json_variants(content):
    catalog = build_test_catalog({"pass/A.JSON": content.encode()})
    assert catalog.problems == ()
    assert catalog.examples[0].values == ExampleValues(
        {"code": "190.50", "note": ""}, {"rows": [{"born": "1921"}]}
    )


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("a.json", b'{"fields": {\n"a": "1"\n"b": "2"}}', "line 3, column 1: not valid JSON"),
        ("a.json", b'{\n"origin": "Tarn"}', 'line 2: "origin" does not fit'),
        ("a.json", b'{"fields": {\n\n"a": {"b": 1}}}', 'line 3: "a" must be the text'),
        ("a.json", b'{"fields": {"a": 1, "a": 2}}', '"a" is given twice'),
        ("a.json", b'{"tables":\n{"rows": {"a": 1}}}', 'line 2: "rows" must be a list of rows'),
        ("a.json", '{"fields":\n{"a": "é"}}'.encode("cp1252"), "line 2: not UTF-8"),
        ("a.json", b"[" * 100_000, "nested too deeply"),
        ("a.json", b" " * 1_000_001, "larger than the limit"),
        ("b.json", VALUES, "no readable page file"),
        ("type.toml", b"\nreverse = back", "line 2"),
        ("type.toml", b"\ncontianer = 'x'", 'line 2: "contianer" is not one of'),
        ("type.toml", b"[fields.a]\nkind='text'\n[fields.b]\nkind='day'", 'line 4: "kind" must be'),
        ("type.toml", b"[fields.a]\ndigits = true", 'line 2: "digits" is not one of'),
        ("type.toml", b"[fields.a]\ncentury = true", '"century" must be one of 1600, 1700'),
        ("type.toml", b"[fields.a]\ndigits_only = 1", '"digits_only" must be true or false'),
        ("type.toml", b"[fields.a]\nmap = { P = 1 }", '"map" must be a map to strings'),
        ("type.toml", b"\nrequired = 'a'", 'line 2: "required" must be a list of names'),
        ("type.toml", b"container = 5", '"container" must be a string'),
        ("type.toml", b"[fields]\na = 'date'", 'line 2: "a" must be a section'),
        ("type.toml", b"[form]\ntables = ['t']", 'line 2: "tables" must be a map to column'),
        ("type.toml", b"[form]\nfields = ['t']\ntables.t = ['c']", "both a field and a table"),
        ("types.toml", b"", "is named type.toml"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_reports_invalid_file_with_line_number_and_marks_type(name, content, expected_message):
    catalog = build_test_catalog({f"pass/{name}": content})
    ((path, message),) = catalog.problems
    assert path == catalog.types["pass"].broken_file == f"pass/{name}"
    assert expected_message in message
    assert [example.name for example in catalog.examples] == ["pass/a.jpg"]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.data())
def test_corrupt_files_are_parsed_or_reported_without_raising(data):
    files = {
        "pass/a.json": b'{"fields": {"a": "x", "b": [1]}, "tables": {"t": [{"c": null}]}}',
        "pass/type.toml": b'required = ["a"]\n[fields.a]\nkind = "date"\nmap = { P = "PAL" }',
    }
    for name, content in files.items():
        offset = data.draw(st.integers(0, len(content)))
        files[name] = content[:offset] + data.draw(st.binary(max_size=2)) + content[offset + 1 :]
    catalog = build_test_catalog(files)
    assert (catalog.examples[0].values is None) == ("pass/a.json" in dict(catalog.problems))


def test_definition_sets_container_required_fields_and_rules():
    definition = b"""\xef\xbb\xbfcontainer = "passes"\r
required = ["code"]\r
[fields.code]\r
digits_only = true\r
"""
    type_definition = build_test_catalog(
        {"pass/type.toml": definition, "pass/a.json": VALUES}
    ).types["pass"]
    assert (type_definition.container, type_definition.required) == ("passes", ("code",))
    assert type_definition.rules == {"code": FieldRule(digits_only=True)}


@pytest.mark.parametrize("container", ["invoices", "incoming-files", "visa", "Not Valid"])
def test_reports_invalid_or_used_container_name(container):
    files = {"pass/type.toml": f'container = "{container}"'.encode()}
    catalog = build_test_catalog(files, ["pass/a.jpg", "visa/a.jpg"])
    assert (catalog.types["pass"].container, catalog.types["visa"].container) == ("pass", "visa")
    assert "so pass is used" in dict(catalog.problems)["pass/type.toml"]


def test_reports_definition_names_missing_from_examples():
    definition = b'reverse = "bakc"\nrequired = ["orign"]\n[fields.origin]\n[fields.bron]'
    catalog = build_test_catalog({"pass/type.toml": definition, "pass/a.json": VALUES})
    assert [message.split('"')[1] for _, message in catalog.problems] == ["bron", "orign", "bakc"]


def test_keeps_declared_and_empty_names_in_order():
    files = {
        "pass/type.toml": b'[form]\nfields = ["note"]\ntables.kin = ["born"]\n[fields.born]',
        "pass/a.json": b'{"fields": {"code": ""}, "tables": {"kin": [{"name": ""}]}}',
        "pass-back/a.json": b'{"fields": {"stamp": "x"}}',
    }
    catalog = build_test_catalog(files, ["pass/a.jpg", "pass-back/a.jpg"])
    assert catalog.problems == ()
    assert catalog.types["pass"].field_names == ("note", "code", "stamp")
    assert catalog.types["pass"].table_columns == {"kin": ("born", "name")}


def test_infers_required_fields_from_examples():
    files = {
        "pass/a.json": json.dumps({"fields": {"x": "1", "y": "2"}, "tables": {"t": [{"c": "3"}]}}),
        "pass/b.json": json.dumps({"fields": {"x": "1", "y": ""}, "tables": {"t": [{"c": "3"}]}}),
    }
    catalog = build_test_catalog(
        {path: content.encode() for path, content in files.items()}, ["pass/a.jpg", "pass/b.png"]
    )
    assert catalog.types["pass"].required == ("x", "t")


def test_trained_built_in_card_keeps_only_container_and_rules():
    type_definition = build_test_catalog({}, ["Master Card/a.jpg"]).types["master-card"]
    assert (type_definition.container, type_definition.required) == ("master-cards", ())
    assert type_definition.rules["origin"].map["P"] == "PAL"


def test_second_page_becomes_reverse_type_example():
    catalog = build_catalog(ExampleFiles({"master-card/a.pdf": [PAGE, Page(2, 100, 60)]}))
    assert [example.type for example in catalog.examples] == ["master-card", "master-card-back"]
    assert catalog.types["master-card"].reverse == "master-card-back"
    assert catalog.types["master-card-back"].container == "master-card-back"


def test_directory_with_back_suffix_defines_reverse_type():
    files = {"Pass back/type.toml": b"[fields.born]\nkind = 'date'"}
    front = build_test_catalog(files, ["pass/a.jpg", "Pass back/a.jpg"]).types["pass"]
    assert (front.reverse, front.rules) == ("pass-back", {"born": FieldRule("date")})


def test_reports_misplaced_files_and_ignores_system_files():
    system_files = {"pass/.DS_Store": b"", "pass/Thumbs.db": b"", "__MACOSX/pass/a.json": b""}
    catalog = build_test_catalog(system_files, ["loose.jpg", "Rejected/a.jpg", "pass/a.jpg"])
    assert list(dict(catalog.problems)) == ["Rejected/a.jpg", "loose.jpg"]
    assert catalog.types.keys() - BUILT_IN_TYPE_CONTAINERS.keys() == {"pass"}


def test_excludes_blank_and_damaged_pages():
    pages = {
        "pass/a.jpg": [Page(1, 1, 1, blank=True)],
        "pass/b.jpg": [Page(1, 1, 1, damage="torn")],
    }
    catalog = build_catalog(ExampleFiles(pages))
    assert catalog.examples == ()
    assert [message for _, message in catalog.problems] == [
        "it has only blank pages",
        "page 1: torn",
    ]
