"""Regenerate `samples/` and the specimens of the built-in cards: python -m tests.specimens"""

import json
from datetime import date
from pathlib import Path

from pipeline.engines.catalog.built_in_types import SPECIMENS_DIRECTORY
from tests.specimens.cards import (
    CARD_DRAWERS,
    draw_index_card,
    draw_master_card,
    draw_red_cross_card,
    make_family_values,
)
from tests.specimens.drawing import make_scanned_pdf, simulate_scan, simulate_water_damage
from tests.specimens.invoices import Supplier, draw_invoice

SAMPLES_DIRECTORY = Path(__file__).parents[2] / "samples"

SPECIMEN_FAMILIES = (
    make_family_values(
        "31-0482",
        "2/0417/0093",
        "P",
        ("Yusuf Karim Mansur", "Head", "3/1909"),
        ("Amina Mansur", "Wife", "1914"),
        ("Samir Mansur", "Son", "21/6/1936"),
        ("Widad Mansur", "Daughter", "11/1940"),
    ),
    make_family_values(
        "07-5519",
        "4/1160/0728",
        "LEB",
        ("Hanna Butrus", "Head", "17/10/1898"),
        ("Layla Butrus", "Sister", "1903"),
    ),
)


def write_specimens():
    for name, draw_card in CARD_DRAWERS.items():
        for number, values in enumerate(SPECIMEN_FAMILIES, 1):
            path = SPECIMENS_DIRECTORY / name / f"invented-{number}.pdf"
            path.write_bytes(draw_card(values))
            path.with_suffix(".json").write_text(json.dumps(values, indent=2) + "\n")


def make_family_file():
    master_values = make_family_values(
        "12-0735",
        "1/0352/0046",
        "P",
        ("Ibrahim Saleh Darwish", "Head", "4/1905"),
        ("Maryam Darwish", "Wife", "1911"),
        ("Khalil Darwish", "Son", "23/9/1934"),
        ("Huda Darwish", "Daughter", "2/1938"),
        ("Nabil Darwish", "Son", "15/1/1946"),
    )
    index_values = make_family_values(
        "45-2268",
        "3/0981/0214",
        "L",
        ("Farid Antun Nassar", "Head", "1899"),
        ("Salma Nassar", "Wife", "7/1906"),
        ("Rima Nassar", "Daughter", "28/5/1931"),
    )
    red_cross_values = make_family_values(
        "26-9043",
        "5/0627/0381",
        "JOR",
        ("Zahra Mahmud Taha", "Head", "1902"),
        ("Adnan Taha", "Son", "19/12/1929"),
        ("Suad Taha", "Daughter", "8/1935"),
    )
    return make_scanned_pdf(
        [
            simulate_scan(draw_master_card(master_values), skew=0.7, shift=(8, 5)),
            simulate_scan(draw_index_card(index_values), skew=-0.9, shift=(-6, 9)),
            simulate_scan(draw_red_cross_card(red_cross_values), skew=0.4, shift=(10, -4)),
            simulate_water_damage(simulate_scan(draw_index_card(master_values), skew=2)),
        ]
    )


def write_samples():
    paper_supplier = Supplier(
        "Quillfeather Paper Ltd", "4 Mill Race\nLeeds LS9 8ZZ", "9990417", "40177215"
    )
    imaging_supplier = Supplier(
        "Brightwater Imaging Ltd", "27 Lens Row\nYork YO1 9ZZ", "9990563", "58203946"
    )
    courier_supplier = Supplier(
        "Oakhollow Couriers Ltd", "9 Depot Road\nDerby DE1 7ZZ", "9990782", "73019428"
    )
    paper_items = [
        ("Acid-free archive box", 40, "6.25"),
        ("Card sleeves, pack of 100", 12, "14.50"),
    ]
    imaging_items = [("Scanner service visit", 1, "180.00"), ("Feed roller kit", 3, "42.00")]
    courier_items = [
        ("Secure collection, Bristol", 4, "65.00"),
        ("Crate hire, one week", 10, "3.50"),
    ]
    files = {
        "family-file.pdf": make_family_file(),
        "invoice-digital.pdf": draw_invoice(
            paper_supplier, "QP-2026-0142", date(2026, 3, 16), paper_items
        ),
        "invoice-scanned.pdf": make_scanned_pdf(
            [
                simulate_scan(
                    draw_invoice(imaging_supplier, "BW-58317", date(2026, 4, 21), imaging_items)
                )
            ]
        ),
        "invoice-wrong-total.pdf": draw_invoice(
            courier_supplier, "OC-7729", date(2026, 5, 18), courier_items, 90
        ),
    }
    SAMPLES_DIRECTORY.mkdir(exist_ok=True)
    for name, content in files.items():
        (SAMPLES_DIRECTORY / name).write_bytes(content)


if __name__ == "__main__":
    write_specimens()
    write_samples()
