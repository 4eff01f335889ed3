"""Extract the fields and tables of a custom form."""

from collections.abc import Sequence
from dataclasses import replace

from pipeline.domain.fields import Extraction
from pipeline.domain.findings import Finding
from pipeline.domain.form_evidence import Reading
from pipeline.domain.pages import Page
from pipeline.domain.parsing.cleansing import cleanse_extraction, format_cell_path
from pipeline.engines.forms.assignment import ValueAssignment, assign_page_values
from pipeline.engines.forms.registry import MAX_WORD_COUNT, FormRegistry
from pipeline.engines.forms.result_builder import build_extraction
from pipeline.engines.forms.tokens import build_match_key, join_token_text
from pipeline.engines.forms.transcription import LatticeCallback, OcrRetryCallback, Transcriber


def extract_form(
    pages: Sequence[Page],
    type_name: str,
    forms: FormRegistry,
    retry_ocr: OcrRetryCallback | None = None,
    read_lattice: LatticeCallback | None = None,
) -> Extraction:
    """Extract cleansed values and review findings from `pages`: a front, or a front and a back."""
    return read_form(pages, type_name, forms, retry_ocr, read_lattice)[0]


def read_form(
    pages: Sequence[Page],
    type_name: str,
    forms: FormRegistry,
    retry_ocr: OcrRetryCallback | None = None,
    read_lattice: LatticeCallback | None = None,
) -> tuple[Extraction, list[Reading]]:
    """Return the result of `extract_form`, and the readings to compare with an approval."""
    definition = forms.catalog.types.get(type_name)
    if definition is None:
        return Extraction(), []
    extraction, readings = Extraction(), []
    for index, page in enumerate(pages):
        side_type_name = (definition.reverse if index % 2 else None) or type_name
        if index == 0 or not page.blank:
            page_extraction, page_readings = _extract_page(
                page, side_type_name, forms, retry_ocr, read_lattice
            )
            extraction = _merge_extractions(extraction, page_extraction)
            readings += page_readings
    # An approval has the row count of the entire document.
    return cleanse_extraction(definition, extraction), [
        reading._replace(text=str(len(extraction.tables[reading.table])))
        if reading.table and not reading.name
        else reading
        for reading in readings
    ]


def find_unlocated_values(forms: FormRegistry) -> list[tuple[str, str]]:
    """Return (example name, message) for each labelled value missing from its example page."""
    unlocated_values = []
    for type_name in dict.fromkeys(template.type for template in forms.catalog.examples):
        for template in sorted(
            forms.get_form(type_name).templates, key=lambda form_template: form_template.name
        ):
            for table, row_number, name, text, span in template.iter_values():
                # Ditto marks and dashes are not searched for.
                if build_match_key(text) and not span:
                    value_path = format_cell_path(table, row_number, name) if table else name
                    normalized_text = " ".join(text.split())
                    unlocated_values.append(
                        (
                            template.name,
                            f'{value_path}: "{normalized_text}" was not found on the page',
                        )
                    )
    return unlocated_values


def _extract_page(
    page: Page,
    type_name: str,
    forms: FormRegistry,
    retry_ocr: OcrRetryCallback | None,
    read_lattice: LatticeCallback | None,
) -> tuple[Extraction, list[Reading]]:
    definition = forms.catalog.types[type_name]
    if definition.broken_file:
        message = f"{definition.broken_file} in type-examples is invalid. Fix it."
        return Extraction(findings=(Finding("teaching-file", "reading", message),)), []
    form = forms.get_form(type_name)
    has_values = any(template.values.non_empty_names for template in form.templates)
    if not (has_values or forms.has_declared_names(type_name)):
        return Extraction(), []
    if (
        has_values
        and len(page.words) <= MAX_WORD_COUNT
        and (assignment := assign_page_values(page, form.templates, form.known_values))
    ):
        transcriber = Transcriber(assignment.tokenized_page, retry_ocr, read_lattice)
        extraction, readings = build_extraction(assignment, form, transcriber)
        findings = _check_untaught_names(forms.find_untaught_names(type_name), assignment)
        return replace(extraction, findings=extraction.findings + findings), readings
    message = (
        f"Page {page.number} matches no example of {type_name} that has values. "
        f"Enter its values and approve it, or add such a page to type-examples/{type_name}."
    )
    return Extraction(findings=(Finding("teach-look", "reading", message),)), []


def _check_untaught_names(names: Sequence[str], assignment: ValueAssignment) -> tuple[Finding, ...]:
    """Return a finding for each of `names` if the page has text that may be its value."""
    if not (names and (tokens := assignment.find_unexpected_tokens())):
        return ()
    text = join_token_text(tokens[:5])
    return tuple(
        Finding(
            "teach-value",
            "reading",
            f'{name} is empty on every example, but may be "{text}".',
            name,
        )
        for name in names
    )


def _merge_extractions(front: Extraction, back: Extraction) -> Extraction:
    """Concatenate the tables of `front` and `back`. Add a finding for each conflicting field."""
    conflicts = tuple(
        Finding("doubtful-value", "reading", f"{name} differs between the pages.", name)
        for name, cell in back.fields.items()
        if name in front.fields
        and build_match_key(front.fields[name].text) != build_match_key(cell.text)
    )
    tables = {
        name: front.tables.get(name, []) + back.tables.get(name, [])
        for name in front.tables | back.tables
    }
    fields = front.fields | back.fields | front.fields
    return Extraction(fields, tables, front.findings + back.findings + conflicts)
