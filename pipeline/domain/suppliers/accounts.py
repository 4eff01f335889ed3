"""Payment accounts anywhere in a document's text, and their comparison across notations.

An account is a normalized IBAN, "<bank code>/<number>", or a number without a bank code.
"""

import re
from collections.abc import Iterable, Iterator

from pipeline.domain.parsing.normalization import fold_text
from pipeline.domain.validation.check_digits import is_invalid_iban
from pipeline.domain.validation.typed_values import normalize_identifier

_MIN_IBAN_LENGTH, _MAX_IBAN_LENGTH = 15, 34
_MAX_ACCOUNT_COUNT = 20
# In characters. A bank code or bank keyword within this distance belongs to an account number.
_CONTEXT_LENGTH = 160
_LETTER_TO_DIGIT = str.maketrans("OIlSB", "01158")

# The lookahead finds overlapping matches, because two IBANs may follow each other directly.
_IBAN_PATTERN = re.compile(
    r"(?:(?<![a-z\d])|(?<=iban))(?=([a-z]{2}\s?(?:\d[\do]|o\d)(?:[\s.-]{0,2}[a-z\d]){11,30}))"
)
_LABEL_SUFFIX = r"(?:[\s.:#°-]|number|nummer|numero|num|no|nr|code|is|n(?=[°o]))*"
_BANK_CODE_PATTERN = re.compile(
    r"\b(?:sort\s?code|s/c|blz|bankleitzahl|routing|aba|bsb|ifsc|transit|clearing|bank\s?code)"
    rf"{_LABEL_SUFFIX}(\d\d[ -]\d\d[ -]\d\d|\d{{3}}[ -]\d{{3}}(?: \d{{2,3}}\b)?"
    r"|(?:[a-z]{4})?\d{4,9})"
)
_ACCOUNT_NUMBER_PATTERN = re.compile(
    r"(?:\b(your|customer|client|ihre?|votre|uw)\s)?"
    r"\b(account|acct?|a/c|(?:bank)?konto|kto|compte|(?:bank)?rekening|conto|cuenta|ucet|uctu"
    rf"|(?:bank|plus|post)giro){_LABEL_SUFFIX}(\d(?:[ ./-]?\d){{5,25}})(?![,.]?\d)"
)
_BANK_KEYWORD_PATTERN = re.compile(
    r"ban[ckq]|giro|sparkasse|\b(?:swift|bic|wire|ach|bacs|transfer|uberweis|virement|pay to"
    r"|pay into|payments? to|remit|beneficiary|new account)"
)
_SORT_CODE_PATTERN = re.compile(r"(?<![\d-])(\d\d-\d\d-\d\d)[\s,/]+(\d{8})(?!\d)")
# Notations that need no label: French RIB, Spanish CCC, payment links and wallet addresses.
_UNLABELLED_PATTERN = re.compile(
    r"(?<![\w-])(?:\d{5} \d{5} [a-z\d]{11} \d\d|\d{4}[ -]\d{4}[ -]\d\d[ -]\d{10}"
    r"|(?:paypal|revolut)\.me/\w+|bc1[a-z\d]{25,60}|0x[a-f\d]{40})(?![\w-])"
)


def find_accounts(text: str, is_scanned: bool) -> list[str]:
    """Return the distinct accounts in `text`, IBANs first."""
    folded_text = fold_text(text)
    return deduplicate_accounts(
        [*_find_ibans(folded_text, is_scanned), *_find_domestic_accounts(folded_text)]
    )


def deduplicate_accounts(accounts: Iterable[str]) -> list[str]:
    distinct_accounts: list[str] = []
    for account in accounts:
        if len(distinct_accounts) < _MAX_ACCOUNT_COUNT and not has_account(
            distinct_accounts, account
        ):
            distinct_accounts.append(account)
    return distinct_accounts


def has_account(accounts: Iterable[str], account: str) -> bool:
    return any(is_same_account(account, other_account) for other_account in accounts)


def is_iban(account: str) -> bool:
    return account[:2].isalpha() and account[2:4].isdigit() and "/" not in account


def is_same_account(first_account: str, second_account: str) -> bool:
    """Return whether both are one account. An IBAN contains its bank code and account number."""
    if is_iban(second_account):
        first_account, second_account = second_account, first_account
    if is_iban(second_account):
        return first_account == second_account
    bank_code, _, number = second_account.rpartition("/")
    if is_iban(first_account):
        domestic_part = first_account[4:]
        return domestic_part.endswith(number.zfill(8)) and bank_code in domestic_part
    other_bank_code, _, other_number = first_account.rpartition("/")
    return number.lstrip("0") == other_number.lstrip("0") and (
        bank_code == other_bank_code or not (bank_code and other_bank_code)
    )


def build_account_key(account: str) -> str:
    """Return an index key that is equal for all notations of `account`, but is not unique."""
    return account.rpartition("/")[2].zfill(8)[-8:]


def find_valid_iban_variant(number: str, is_scanned: bool) -> str | None:
    """Return `number`, or its variant without OCR errors, if that has valid check digits."""
    if not _MIN_IBAN_LENGTH <= len(number) <= _MAX_IBAN_LENGTH:
        return None
    variants = [number]
    if is_scanned:
        # OCR confuses O and 0 before and after an alphabetic bank code.
        check_digits, bank_code, account_part = (
            part.translate(_LETTER_TO_DIGIT) for part in (number[2:4], number[4:8], number[8:])
        )
        variants += [
            number[:2] + check_digits + code + account_part
            for code in (bank_code, number[4:8].replace("0", "O").replace("1", "I"))
        ]
    return next((variant for variant in variants if not is_invalid_iban(variant)), None)


def _find_ibans(folded_text: str, is_scanned: bool) -> Iterator[str]:
    for match in _IBAN_PATTERN.finditer(folded_text):
        characters = normalize_identifier(match[1])
        iban = characters[: _get_iban_length(characters[:2])]
        if valid_iban := find_valid_iban_variant(iban, is_scanned):
            yield valid_iban


def _get_iban_length(country_code: str) -> int:
    """Return the IBAN length for `country_code`, or 0 if that country has no IBANs."""
    from stdnum import numdb

    structure = numdb.get("iban").info(country_code)[0][1].get("bban")
    return 4 + sum(map(int, re.findall(r"\d+", structure))) if structure else 0


def _find_domestic_accounts(folded_text: str) -> Iterator[str]:
    for match in _ACCOUNT_NUMBER_PATTERN.finditer(folded_text):
        start, end = max(0, match.start() - _CONTEXT_LENGTH), match.end() + _CONTEXT_LENGTH
        nearest_code = min(
            _BANK_CODE_PATTERN.finditer(folded_text, start, end),
            key=lambda code: max(code.start() - match.end(), match.start() - code.end()),
            default=None,
        )
        # Without a bank nearby, "account number" is the buyer's customer number.
        if not match[1] and (nearest_code or _BANK_KEYWORD_PATTERN.search(folded_text, start, end)):
            bank_code = f"{normalize_identifier(nearest_code[1])}/" if nearest_code else ""
            yield bank_code + normalize_identifier(match[3])
    for match in _SORT_CODE_PATTERN.finditer(folded_text):
        if "sort" in folded_text or "bank" in folded_text:
            yield "/".join(map(normalize_identifier, match.groups()))
    for match in _UNLABELLED_PATTERN.finditer(folded_text):
        yield normalize_identifier(match[0])
