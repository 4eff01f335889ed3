"""Parse a reviewer's entry into a field value, with the same normalization as extracted values."""

from babel.numbers import is_currency

from pipeline.domain.document_types import TypeDefinition
from pipeline.domain.fields import Extraction, Field
from pipeline.domain.parsing.amounts import (
    CURRENCY_CODES_BY_SYMBOL,
    format_amount,
    format_number,
)
from pipeline.domain.parsing.cleansing import cleanse_extraction, is_ditto
from pipeline.domain.parsing.normalization import normalize_digits
from pipeline.domain.parsing.user_input import (
    parse_amount_input,
    parse_date_input,
    parse_rate_input,
)
from pipeline.domain.validation.typed_values import is_amount_field, normalize_identifier
from shared.errors import RefusedError

_BOOLEAN_VALUES = {"true": "true", "yes": "true", "false": "false", "no": "false"}


def parse_invoice_value(name: str, text: str) -> str:
    if is_amount_field(name):
        amount = parse_amount_input(text)
        if name == "total_amount" and amount < 0:
            raise RefusedError(
                "A negative total makes a credit note. Type its amounts as positive, "
                "and mark it as a credit note."
            )
        return format_amount(amount)
    if name.endswith("_date"):
        return parse_date_input(text).isoformat()
    if name.endswith("quantity"):
        return format_number(parse_amount_input(text))
    if name.endswith("rate"):
        return format_number(parse_rate_input(text))
    if name.endswith(("iban", "_vat_number")):
        return normalize_identifier(normalize_digits(text))
    if name == "currency":
        return _parse_currency(text)
    if name == "credit_note":
        if text.lower() not in _BOOLEAN_VALUES:
            raise RefusedError(f"“{text}” is neither true nor false.")
        return _BOOLEAN_VALUES[text.lower()]
    return text


def parse_form_value(definition: TypeDefinition, name: str, text: str, as_typed: bool) -> str:
    """Normalize `text` for the field `name`.

    With `as_typed`, keep text that matches no rule, such as "about 1920".
    """
    extraction = cleanse_extraction(definition, Extraction({name: Field(text, text, 1.0)}))
    if extraction.findings and not (as_typed or is_ditto(text)):
        raise RefusedError(f"“{text}”{extraction.findings[0].message.removeprefix(name)}")
    return extraction.fields[name].value


def _parse_currency(text: str) -> str:
    codes: list[str] = CURRENCY_CODES_BY_SYMBOL.get(text, text.upper()).split()
    if not all(map(is_currency, codes)):
        raise RefusedError(f"“{text}” is not a currency. Type its code, such as EUR.")
    if len(codes) > 1:
        raise RefusedError(f"“{text}” may be {' or '.join(codes[:3])}. Type the code.")
    return codes[0]
