"""Generators of synthetic forms with random values. Each returns (PDF, expected values)."""

import random
import textwrap

from tests.specimens.drawing import PdfPageBuilder

_FIRST_NAMES = [
    "Ada",
    "Bruno",
    "Celia",
    "Dmitri",
    "Elif",
    "Farah",
    "Goran",
    "Hedda",
    "Ismail",
    "Jonna",
]
_LAST_NAMES = [
    "Ashworth",
    "Brandvold",
    "Castellan",
    "Dunmore",
    "Eriksdal",
    "Fontaine",
    "Grewal",
    "Ito",
]
_TOWNS = ["Alderby", "Port Wenn", "Kestrel Bay", "Norhaven", "Upper Saltcote", "Tarn", "Eastwold"]
_TRADES = ["Cooper", "Net maker", "Clerk", "Midwife", "Engine driver", "Baker", "Tailor"]
_TOPICS = ["tides", "the northern fisheries", "salt", "early lighthouses", "rope and its making"]
_TITLE_PREFIXES = [
    "A history of",
    "Notes on",
    "Observations concerning",
    "Twelve essays about",
    "On",
]
_MONTHS = ["January", "March", "May", "June", "August", "October", "December"]


def generate_person_name(rng):
    return " ".join([*rng.sample(_FIRST_NAMES, rng.choice((1, 1, 2))), rng.choice(_LAST_NAMES)])


def _generate_date(rng):
    return f"{rng.randint(1, 28)} {rng.choice(_MONTHS)} {rng.randint(1890, 1960)}"


def generate_permit(seed):
    """Generate a form of labelled boxes with values at random offsets.

    Some boxes are absent from the expected values, and some are empty.
    """
    rng, pdf_page = random.Random(seed), PdfPageBuilder(520, 400)
    pdf_page.draw_bold_text(30, 40, "Harbour Board mooring permit", 15)
    pdf_page.draw_text(30, 380, "This permit must be shown to the harbour master on request.")
    street = f"{rng.randint(1, 90)} {rng.choice(_LAST_NAMES)} Street"
    boxes = [
        (30, 60, 300, 45, "Name of holder", "holder", generate_person_name(rng)),
        (330, 60, 160, 45, "Permit number", "number", f"MP-{rng.randint(0, 9999):04}"),
        (30, 105, 230, 65, "Home address", "address", f"{street}\n{rng.choice(_TOWNS)}"),
        (260, 105, 230, 65, "Guarantor", None, generate_person_name(rng)),
        (30, 170, 170, 45, "Date of issue", "issued", _generate_date(rng)),
        (200, 170, 170, 45, "Date of expiry", None, _generate_date(rng)),
        (370, 170, 120, 45, "Berth", "berth", str(rng.randint(10, 99)) * (seed % 3 != 1)),
        (30, 215, 460, 60, "Remarks", None, rng.choice(["", "Renewed once", "Fee waived"])),
    ]
    for left, top, width, height, label, _, text in boxes:
        pdf_page.draw_rectangle(left, top, left + width, top + height)
        pdf_page.draw_text(left + 5, top + 12, label)
        pdf_page.draw_typewriter_text(left + rng.randint(6, 40), top + rng.randint(27, 37), text)
    return pdf_page.to_pdf(), {"fields": {name: text for *_, name, text in boxes if name}}


def generate_certificate(seed):
    """Generate a form whose values fill the gaps of static sentences."""
    rng, pdf_page = random.Random(seed), PdfPageBuilder(520, 300)
    pdf_page.draw_text(170, 44, "Certificate of Service", 18, "Times-Bold")
    fields = {
        "name": generate_person_name(rng),
        "town": rng.choice(_TOWNS),
        "trade": rng.choice(_TRADES),
        "since": _generate_date(rng),
        "years": str(rng.randint(2, 40)),
    }
    for x, y, static_text, gap, name in (
        (40, 100, "This is to certify that", 108, "name"),
        (40, 135, "a native of", 58, "town"),
        (250, 135, "has served as", 72, "trade"),
        (40, 170, "from", 30, "since"),
        (250, 170, "for a term of", 68, "years"),
    ):
        pdf_page.draw_text(x, y, static_text, 12, "Times-Roman")
        pdf_page.draw_typewriter_text(
            x + gap + rng.randint(0, 14), y - rng.randint(0, 3), fields[name], 12
        )
    pdf_page.draw_text(375, 170, "years.", 12, "Times-Roman")
    pdf_page.draw_text(300, 250, "Secretary to the Guild", 12, "Times-Italic")
    return pdf_page.to_pdf(), {"fields": fields}


def generate_crew_list(seed):
    """Generate a ruled table with ditto marks, empty and two-line cells, an ignored column and a
    footer.
    """
    rng, pdf_page = random.Random(seed), PdfPageBuilder(560, 420)
    pdf_page.draw_bold_text(30, 36, "List of the crew", 15)
    fields = {"vessel": rng.choice(_LAST_NAMES), "master": generate_person_name(rng)}
    pdf_page.draw_text(330, 36, "Vessel:")
    pdf_page.draw_typewriter_text(372, 36, fields["vessel"])
    column_offsets = {"name": 30, "born": 200, "home": 255, None: 370, "note": 420}
    headings = ("Seaman", "Born", "Home port", "Wage", "Observations")
    for left, heading in zip(column_offsets.values(), headings, strict=True):
        pdf_page.draw_bold_text(left + 5, 70, heading)
    y, rows = 78, []
    for row_index in range(2 + seed * 3 % 7):
        pdf_page.draw_line(30, y, 540, y)
        row = {
            "name": generate_person_name(rng),
            "born": str(rng.randint(1880, 1925)),
            "home": '"' if row_index and rng.random() < 0.3 else rng.choice(_TOWNS),
            "note": rng.choice(["", "", "Paid off", "Left the ship\nat Norhaven"]),
        }
        for name, left in column_offsets.items():
            text = row[name] if name else str(rng.randint(10, 60))
            pdf_page.draw_typewriter_text(left + (30 if text == '"' else 6), y + 16, text)
        rows.append({name: text for name, text in row.items() if text})
        y += 37 if "\n" in row["note"] else 24
    pdf_page.draw_rectangle(30, 56, 540, y)
    for left in column_offsets.values():
        pdf_page.draw_line(left, 56, left, y)
    pdf_page.draw_text(30, y + 26, "Signed by the master:")
    pdf_page.draw_typewriter_text(135, y + 26, fields["master"])
    return pdf_page.to_pdf(), {"fields": fields, "tables": {"crew": rows}}


def generate_catalogue_card(seed):
    """Generate a card without labels, whose fields are identified only by order and value
    pattern.
    """
    rng, pdf_page = random.Random(seed), PdfPageBuilder(360, 216)
    fields = {
        "shelfmark": f"{rng.choice('BDHK')}.{rng.randint(10, 999)}",
        "author": f"{rng.choice(_LAST_NAMES)}, {rng.choice(_FIRST_NAMES)}",
        "title": f"{rng.choice(_TITLE_PREFIXES)} {' and '.join(rng.sample(_TOPICS, 1 + seed % 2))}",
        "place": rng.choice(_TOWNS),
        "year": str(rng.randint(1850, 1950)),
    }
    x, y = rng.randint(18, 34), rng.randint(24, 40)
    pdf_page.draw_typewriter_text(x + rng.randint(240, 265), y, fields["shelfmark"])
    pdf_page.draw_typewriter_text(x, y + 18, fields["author"])
    title = textwrap.wrap(fields["title"], 38)
    pdf_page.draw_typewriter_text(x + 20, y + 42, "\n".join(title))
    y += 48 + 13 * len(title)
    pdf_page.draw_typewriter_text(
        x + 20, y, f"{fields['place']}, {fields['year']}. {rng.randint(40, 600)} p."
    )
    pdf_page.draw_typewriter_text(
        x + 20, y + 30, rng.choice(["", "Gift of the author", "Second copy lost"])
    )
    return pdf_page.to_pdf(), {"fields": fields}


FORM_GENERATORS = (
    generate_permit,
    generate_certificate,
    generate_crew_list,
    generate_catalogue_card,
)
