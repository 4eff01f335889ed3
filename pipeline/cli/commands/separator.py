"""`mailroom separator`: write the separator sheet that splits a scanned batch into documents."""

from argparse import Namespace

from pipeline.cli.terminal import print_warning
from pipeline.engines.reading.api import create_separator_sheet


def main(options: Namespace) -> int:
    pdf_bytes = create_separator_sheet()
    # Exclusive mode, so that an existing file is never overwritten.
    with options.file.open("xb") as file:
        file.write(pdf_bytes)
    print_warning(
        f"Wrote {options.file}. Print it, and put a copy between documents before you scan."
    )
    return 0
