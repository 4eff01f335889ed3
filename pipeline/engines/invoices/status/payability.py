"""Decide from a document's own words whether it is void, not final, paid or not an invoice."""

import re
from collections.abc import Iterator

from pipeline.domain.findings import Finding
from pipeline.engines.invoices.status.clauses import Clause

# Symbol -> (finding code, explanation). See `vocabulary.py` for the symbols.
_FINDINGS = {
    "V": ("marked-void", "it may have been cancelled"),
    "R": ("marked-void", "it may have been cancelled"),
    "D": ("marked-draft", "it may not be final"),
    "N": ("marked-draft", "it may not be an invoice"),
    "S": ("marked-sample", "it may not be a real invoice"),
    "X": ("marked-not-payable", "it may not be meant for payment"),
    "I": ("marked-not-payable", "it may not be meant for payment"),
}
_LARGE_TEXT_RATIO, _TITLE_HEIGHT_RATIO = 1.3, 1.15
# A title is in this upper fraction of the first page.
_TITLE_REGION = 0.45
# "This invoice has been cancelled by the supplier", "This is a sample invoice". "Not payable in
# cash" only excludes a means of payment.
_SELF_REFERENCE = re.compile(r"t(?:[id][idlw=@]*|[lw]+[id]?l?)([VNI]|X(?![l?]?m)|[DS](?![?O]))")
# "Diese Rechnung wurde wegen eines Fehlers storniert".
_VOID_WITH_CAUSE = re.compile(r"t[id][idlw=@]*r[l?#@]{0,5}V$")
# A clause that has nothing but a status: "Draft invoice", "Status: cancelled on 3 May".
_BARE_STATUS = re.compile(r"[tidlw=@VDS]*[VRDNSXI][tidlw=@VDNSXI]*")
_FOOTNOTE = re.compile(r"\*.*[^*]")
_INVOICE_TITLE = re.compile(r"[ldO]*\??i[ilO=#@d?]{0,4}")
_OTHER_TITLE = re.compile(r"[ld]*\??O+[l=#@d]*")
_PAID = re.compile(r"[tidl=@m]*(?:P[tidlm=@#]*|F.*)|.*t[id][idl=@m]*[PF].*")


def find_status_findings(clauses: list[Clause], is_credit: bool, is_paid: bool) -> list[Finding]:
    """Return one finding per status in `clauses` that forbids payment."""
    findings: dict[str, Finding] = {}
    has_invoice_title = any(_INVOICE_TITLE.fullmatch(clause.symbols) for clause in clauses)
    for clause in clauses:
        for symbol in _find_status_symbols(clause):
            # A credit note may say that the invoice it reverses is cancelled and not to be paid.
            if is_credit and (symbol == "X" or (symbol == "V" and "i" in clause.symbols)):
                continue
            if (symbol == "R" and not has_invoice_title) or (symbol == "X" and is_paid):
                continue
            if symbol in "NI" and _FOOTNOTE.fullmatch(clause.line.text):
                continue
            code, explanation = _FINDINGS[symbol]
            message = (
                f"Page {clause.page_number} is marked “{clause.line.text[:120]}”, so {explanation}."
            )
            findings.setdefault(code, Finding(code, "business", message))
    # Any other status is the more specific reason.
    if len(findings) > 1:
        findings.pop("marked-not-payable", None)
    return list(findings.values())


def _find_status_symbols(clause: Clause) -> Iterator[str]:
    symbols = clause.symbols
    for match in _SELF_REFERENCE.finditer(symbols):
        yield match[1]
    if _VOID_WITH_CAUSE.search(symbols):
        yield "V"
    if clause.is_stamp:
        # A logo or a slogan in an image may contain any word.
        if symbols.count("?") <= 2 * len(re.findall("[VRNX]", symbols)):
            yield from re.findall("[VRDNSXI]", symbols)
    elif _BARE_STATUS.fullmatch(symbols):
        yield from (
            symbol
            for symbol in symbols
            if symbol in _FINDINGS and _is_about_document(clause, symbol)
        )


def _is_about_document(clause: Clause, symbol: str) -> bool:
    """Return whether the bare status `symbol` is not that of an item, a column or another
    document.
    """
    if clause.has_amount:
        return False
    if symbol == "R" and clause.symbols != "R":
        return False
    if clause.height_ratio > _LARGE_TEXT_RATIO:
        return True
    # "Pro forma invoice:" before a number is a reference.
    if symbol in "VDS" and (
        clause.text.endswith(":")
        or any(symbols.endswith("#") and len(symbols) < 4 for symbols in clause.row_symbols[:1])
    ):
        return False
    if symbol in "NX" or re.search("[id]", clause.symbols) or "d" in clause.row_symbols:
        return True
    if clause.row_symbols:
        return False
    # Alone in its row, "Sample" or "Concept" may be the second line of an item's description.
    if symbol in "SI":
        return clause.text.isupper() and clause.is_whole_sentence
    return clause.is_whole_sentence or clause.text.isupper()


def find_other_title(clauses: list[Clause], first_page_number: int) -> Finding | None:
    """Return a finding if the most prominent title names a document that is not an invoice."""
    top_clauses = [
        clause
        for clause in clauses
        if clause.page_number == first_page_number
        and not (clause.is_stamp or clause.has_amount)
        and clause.line.box.top < _TITLE_REGION
    ]
    invoice_height = max(
        (clause.height_ratio for clause in top_clauses if _INVOICE_TITLE.fullmatch(clause.symbols)),
        default=0,
    )
    for clause in top_clauses:
        if not _OTHER_TITLE.fullmatch(clause.symbols):
            continue
        if clause.height_ratio > _LARGE_TEXT_RATIO:
            is_title = clause.height_ratio > _TITLE_HEIGHT_RATIO * invoice_height
        else:
            is_title = (
                not invoice_height
                and clause.symbols == "O"
                and not (clause.row_symbols or ":" in clause.text)
            )
        if is_title:
            message = f"The title is “{clause.line.text[:120]}”, so this may not be an invoice."
            return Finding("other-title", "business", message)
    return None


def find_paid_clause(clauses: list[Clause]) -> Clause | None:
    """Return the clause that says that the document has been paid, if any."""
    return next(filter(_is_paid_statement, clauses), None)


def _is_paid_statement(clause: Clause) -> bool:
    symbols = clause.symbols
    if clause.is_stamp:
        return bool(re.fullmatch(r"[tidl]*[PF].{0,6}", symbols))
    if not _PAID.fullmatch(symbols):
        return False
    if "F" in symbols and not clause.text.endswith(":"):
        return True
    # With an amount, it is a payment row, and with a colon at its end, an empty form field.
    if clause.has_amount or clause.text.endswith(":"):
        return False
    if (
        re.search("[tid]", symbols)
        or "d" in clause.row_symbols
        or clause.height_ratio > _LARGE_TEXT_RATIO
    ):
        return (
            not {"?", "#"} & set(clause.row_symbols[:1]) or clause.height_ratio > _LARGE_TEXT_RATIO
        )
    return bool(re.search("P.*[m@]|mP", symbols)) or not clause.row_symbols
