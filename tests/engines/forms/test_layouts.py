"""Value extraction from different form layouts."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.pages import Box, Page, Word
from pipeline.engines.forms.extract import extract_form
from tests.engines.forms.pages import (
    build_typed_page,
    get_expected_texts,
    get_extracted_texts,
    get_finding_keys,
    transform_page,
)
from tests.specimens.forms import (
    FORM_GENERATORS,
    generate_catalogue_card,
    generate_certificate,
    generate_crew_list,
    generate_permit,
)


@pytest.fixture(scope="module")
def forms(form_trainer):
    return form_trainer(
        {
            draw_form.__name__: [draw_form(seed) for seed in range(5)]
            for draw_form in FORM_GENERATORS
        }
    )


@pytest.mark.parametrize("draw_form", FORM_GENERATORS)
def test_extracts_form_trained_on_five_examples(draw_form, forms, pdf_reader):
    for seed in range(5, 15):
        pdf, values = draw_form(seed)
        extraction = extract_form([pdf_reader(pdf)], draw_form.__name__, forms)
        assert get_extracted_texts(extraction) == get_expected_texts(values)
        assert get_finding_keys(extraction) == []


@settings(derandomize=True, deadline=None, max_examples=30)
@given(
    draw_form=st.sampled_from([generate_permit, generate_certificate, generate_crew_list]),
    seed=st.integers(5, 99),
    scale=st.floats(0.7, 0.95),
    degrees=st.floats(-1.5, 1.5),
    shift=st.integers(0, 20),
)
def test_extraction_is_invariant_to_shift_scale_and_skew(
    forms, pdf_reader, draw_form, seed, scale, degrees, shift
):
    pdf, values = draw_form(seed)
    page = transform_page(pdf_reader(pdf), scale, degrees, complex(shift, shift))
    assert get_extracted_texts(
        extract_form([page], draw_form.__name__, forms)
    ) == get_expected_texts(values)


@pytest.mark.parametrize("draw_form", [generate_permit, generate_certificate, generate_crew_list])
def test_extracts_labelled_form_trained_on_one_example(draw_form, form_trainer, pdf_reader):
    pdf, values = draw_form(6)
    extraction = extract_form([pdf_reader(pdf)], "form", form_trainer({"form": [draw_form(2)]}))
    assert get_extracted_texts(extraction) == get_expected_texts(values)


def test_selects_matching_template_for_each_layout(form_trainer, pdf_reader):
    form_generators = (generate_permit, generate_certificate, generate_catalogue_card)
    forms = form_trainer(
        {"pass": [draw_form(seed) for draw_form in form_generators for seed in range(3)]}
    )
    for draw_form in form_generators:
        pdf, values = draw_form(9)
        assert get_extracted_texts(
            extract_form([pdf_reader(pdf)], "pass", forms)
        ) == get_expected_texts(values)


@pytest.mark.parametrize("type_name", [generate_permit.__name__, generate_crew_list.__name__])
def test_rejects_untrained_layout(type_name, forms, pdf_reader):
    extraction = extract_form([pdf_reader(generate_certificate(7)[0])], type_name, forms)
    assert (get_extracted_texts(extraction), get_finding_keys(extraction)) == (
        ({}, {}),
        [("teach-look", None)],
    )


def test_free_form_type_flags_other_layout_and_rejects_other_size(forms, pdf_reader):
    page = pdf_reader(generate_certificate(7)[0])
    assert any(
        finding.is_blocking
        for finding in extract_form([page], generate_catalogue_card.__name__, forms).findings
    )
    tall_page = replace(page, height=2 * page.height)
    assert get_finding_keys(extract_form([tall_page], generate_catalogue_card.__name__, forms)) == [
        ("teach-look", None)
    ]


def test_field_has_page_number_and_box(forms, pdf_reader):
    pdf, values = generate_permit(8)
    page = pdf_reader(pdf, page_number=3)
    number = extract_form([page], generate_permit.__name__, forms).fields["number"]
    (word,) = (word for word in page.words if word.text == values["fields"]["number"])
    assert (number.page, number.box) == (3, pytest.approx(word.box))


def test_ditto_keeps_text_and_copies_previous_value(forms, pdf_reader):
    homes = [
        row["home"]
        for row in extract_form(
            [pdf_reader(generate_crew_list(9)[0])], generate_crew_list.__name__, forms
        ).tables["crew"]
    ]
    ditto_index = [home.text for home in homes].index('"')
    assert homes[ditto_index].value == homes[ditto_index - 1].text != '"'


def build_register(*rows, headings=("Name", "Born", "Died"), footer_phrases=()):
    title_phrases = [(20, 20, "Parish register of the northern district")]
    cells = [
        (x, 60 + 24 * row_index, text)
        for row_index, row in enumerate([headings, *rows])
        for x, text in zip((20, 200, 300), row, strict=True)
    ]
    table = [dict(zip(("name", "born", "died"), row, strict=True)) for row in rows]
    return [build_typed_page(*title_phrases, *cells, *footer_phrases)], {
        "fields": {},
        "tables": {"people": table},
    }


@pytest.fixture(scope="module")
def register_forms(form_trainer):
    first_example = build_register(("Ada Ito", "1901", "1950"), ("Elif Grewal", "1888", "1931"))
    return form_trainer(
        {"register": [first_example, build_register(("Goran Dunmore", "1879", "1944"))]}
    )


def test_empty_table_has_no_rows(register_forms):
    assert get_extracted_texts(extract_form(build_register()[0], "register", register_forms)) == (
        {},
        {"people": []},
    )


def test_note_below_table_adds_finding_but_no_row(register_forms):
    pages, values = build_register(
        ("Hedda Ito", "1890", "1960"), footer_phrases=[(20, 170, "See overleaf")]
    )
    extraction = extract_form(pages, "register", register_forms)
    assert (get_extracted_texts(extraction), get_finding_keys(extraction)) == (
        get_expected_texts(values),
        [("doubtful-value", "people")],
    )


def test_swapped_columns_require_review(register_forms):
    pages, _ = build_register(("Hedda Ito", "1960", "1890"), headings=("Name", "Died", "Born"))
    assert ("doubtful-value", "people") in get_finding_keys(
        extract_form(pages, "register", register_forms)
    )


def test_splits_value_merged_with_label(form_trainer):
    def build_slip(line):
        return [
            build_typed_page((20, 20, "Left luggage office"), (20, 60, line), (20, 99, "Keep this"))
        ]

    forms = form_trainer(
        {
            "slip": [
                (build_slip(f"Owner {name}"), {"fields": {"owner": name}})
                for name in ("Ito", "Grewal")
            ]
        }
    )
    assert extract_form(build_slip("OwnerDunmore"), "slip", forms).get_value("owner") == "Dunmore"


def test_extracts_arabic_in_logical_order(form_trainer):
    def build_card(name, number):
        visual_order_name = " ".join(reversed(name.split()))
        page = build_typed_page(
            (200, 20, "العائلة تسجيل بطاقة"),
            (420, 70, "الاسم"),
            (390 - 7 * len(name), 70, visual_order_name),
            (420, 110, "الرقم"),
            (350, 110, number),
        )
        return [page], {"fields": {"name": name, "number": number}}

    examples = [build_card("سمير حداد", "٠٤١٧"), build_card("ليلى يوسف نجار", "٢٢٩٠")]
    forms = form_trainer(
        {"بطاقة": examples}, {"بطاقة/type.toml": b"[fields.number]\ndigits_only = true"}
    )
    pages, values = build_card("هدى خليل درويش", "٠٠٥٣")
    extraction = extract_form(pages, "بطاقة", forms)
    assert (get_extracted_texts(extraction), extraction.get_value("number")) == (
        get_expected_texts(values),
        "0053",
    )


def test_merges_letter_spaced_word(forms, pdf_reader):
    page = pdf_reader(generate_certificate(7)[0])
    (town,) = (word for word in page.words if word.text == "Tarn")
    width = (town.box.right - town.box.left) / 4
    letters = [
        town._replace(text=letter, box=town.box._replace(left=left, right=left + width))
        for letter, left in zip(
            "Tarn", (town.box.left + 1.3 * width * index for index in range(4)), strict=True
        )
    ]
    words = tuple(
        output_word for word in page.words for output_word in (letters if word is town else [word])
    )
    assert (
        extract_form([replace(page, words=words)], generate_certificate.__name__, forms).get_value(
            "town"
        )
        == "Tarn"
    )


_coordinate_ranges = st.lists(st.floats(0, 1), min_size=2, max_size=2).map(sorted)
_noise_words = st.builds(
    lambda text, x_range, y_range, line: Word(
        text, Box(x_range[0], y_range[0], x_range[1], y_range[1]), 0.5, line
    ),
    st.text('aO1٣ب."-_|(', min_size=1, max_size=5),
    _coordinate_ranges,
    _coordinate_ranges,
    st.integers(0, 3),
)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    draw_form=st.sampled_from(FORM_GENERATORS),
    noise_words=st.lists(_noise_words, max_size=8),
    omit_page_words=st.booleans(),
)
def test_random_noise_yields_boxes_within_page(
    forms, pdf_reader, draw_form, noise_words, omit_page_words
):
    page = pdf_reader(draw_form(6)[0])
    words = (*(() if omit_page_words else page.words), *noise_words)
    extraction = extract_form([Page(1, page.width, page.height, words)], draw_form.__name__, forms)
    records = [extraction.fields, *(row for rows in extraction.tables.values() for row in rows)]
    if not omit_page_words:
        # Extra words may change some values, but most fields must still be extracted.
        expected_fields, _ = get_expected_texts(draw_form(6)[1])
        assert len(extraction.fields.keys() & expected_fields.keys()) > len(expected_fields) / 2
    for cell in (cell for record in records for cell in record.values()):
        assert cell.text
        assert all(0 <= value <= 1 for value in (*cell.box, cell.confidence))
