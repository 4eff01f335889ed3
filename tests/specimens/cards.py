"""The three built-in card types, with fictional layouts and people."""

from tests.specimens.drawing import PdfPageBuilder

_COLUMNS = ("name", "relation", "born")


def make_family_values(ex_code, registration_code, origin, *members):
    """Return values in the format of an example's JSON. Each of `members` is (name, relation,
    born).
    """
    return {
        "fields": {"ex_code": ex_code, "registration_code": registration_code, "origin": origin},
        "tables": {"members": [dict(zip(_COLUMNS, member, strict=True)) for member in members]},
    }


def draw_master_card(values):
    """Return a PDF of `values`, with boxed fields labelled above and a ruled table."""
    pdf_page = _create_card_page("MASTER CARD", "Family registration record", 504, 340)
    labels = {"ex_code": "Ex-code", "registration_code": "Registration code", "origin": "Origin"}
    for left, (name, label) in zip((24, 176, 328), labels.items(), strict=True):
        pdf_page.draw_rectangle(left, 62, left + 152, 104)
        pdf_page.draw_text(left + 8, 74, label)
        pdf_page.draw_typewriter_text(left + 10, 95, values["fields"][name], 12)
    for left, heading in ((24, "Name of member"), (244, "Relationship"), (364, "Date of birth")):
        pdf_page.draw_line(left, 118, left, 308)
        pdf_page.draw_bold_text(left + 8, 132, heading)
    pdf_page.draw_line(480, 118, 480, 308)
    for y in (118, *range(140, 309, 24)):
        pdf_page.draw_line(24, y, 480, y)
    _draw_members(pdf_page, values, (34, 254, 374), 156, 24)
    return pdf_page.to_pdf()


def draw_index_card(values):
    """Return a PDF of `values`, with a label left of each field and an unruled table."""
    pdf_page = _create_card_page("INDEX CARD", "Alphabetical index of families", 432, 300)
    labels = {"registration_code": "Registration no.", "ex_code": "Former code", "origin": "Origin"}
    for y, (name, label) in zip((76, 96, 116), labels.items(), strict=True):
        pdf_page.draw_text(24, y, f"{label}:")
        pdf_page.draw_typewriter_text(120, y, values["fields"][name], 12)
    for left, heading in ((24, "Full name"), (220, "Kinship"), (320, "Born")):
        pdf_page.draw_bold_text(left, 146, heading)
    pdf_page.draw_line(24, 152, 408, 152)
    _draw_members(pdf_page, values, (24, 220, 320), 170, 20)
    return pdf_page.to_pdf()


def draw_red_cross_card(values):
    """Return a PDF of `values`, with several fields on one line and a different column order."""
    pdf_page = _create_card_page("RED CROSS CARD", "Relief registration of a household", 504, 320)
    for x, y, gap, name, label in (
        (24, 80, 95, "registration_code", "Registered under"),
        (290, 80, 75, "ex_code", "Earlier code"),
        (24, 106, 95, "origin", "Country of origin"),
    ):
        pdf_page.draw_text(x, y, label)
        pdf_page.draw_typewriter_text(x + gap, y, values["fields"][name], 12)
        pdf_page.draw_line(x + gap - 4, y + 5, x + gap + 110, y + 5)
    pdf_page.draw_rectangle(24, 126, 480, 288)
    pdf_page.draw_line(24, 148, 480, 148)
    for left, heading in ((32, "Persons in household"), (250, "Birth date"), (370, "Position")):
        pdf_page.draw_bold_text(left, 141, heading)
    _draw_members(pdf_page, values, (32, 370, 250), 167, 22)
    return pdf_page.to_pdf()


CARD_DRAWERS = {
    "master-card": draw_master_card,
    "index-card": draw_index_card,
    "red-cross-card": draw_red_cross_card,
}


def _create_card_page(title, subtitle, width, height):
    pdf_page = PdfPageBuilder(width, height)
    pdf_page.draw_bold_text(24, 40, title, 17)
    pdf_page.draw_text(width - 24, 40, subtitle, align_right=True)
    pdf_page.draw_text(24, height - 14, "Invented specimen. Not a real record or layout.", 8)
    return pdf_page


def _draw_members(pdf_page, values, column_offsets, top, row_height):
    for row_index, member in enumerate(values["tables"]["members"]):
        for left, column in zip(column_offsets, _COLUMNS, strict=True):
            pdf_page.draw_typewriter_text(left, top + row_index * row_height, member[column])
