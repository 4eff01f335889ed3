"""Typed access to an extraction's values and their confidences."""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from pipeline.domain.fields import Extraction, Field

# Values below this confidence never count toward the fraud score, regardless of settings.
HIGH_CONFIDENCE_THRESHOLD = 0.8

_AMOUNT_PATTERN = re.compile(r"-?[0-9]{1,15}(\.[0-9]{1,10})?")
_DATE_PATTERN = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def is_amount_field(name: str) -> bool:
    """Return whether the field or column `name` holds an amount."""
    return name.endswith("_amount") or name in ("amount", "amount_due", "unit_price")


def parse_cell_amount(cell: Field | None) -> Decimal | None:
    """Return the amount in `cell`, or None if it is missing or malformed, as user input may be."""
    text = cell.value.strip() if cell else ""
    return Decimal(text) if _AMOUNT_PATTERN.fullmatch(text) else None


def parse_cell_date(cell: Field | None) -> date | None:
    text = cell.value.strip() if cell else ""
    try:
        return date.fromisoformat(text) if _DATE_PATTERN.fullmatch(text) else None
    except ValueError:
        return None


def normalize_identifier(identifier: str) -> str:
    """Return the IBAN or VAT number `identifier` in upper case, without spaces or punctuation."""
    return re.sub(r"[\W_]", "", identifier).upper()


@dataclass(frozen=True)
class TypedValues:
    extraction: Extraction
    min_confidence: float = HIGH_CONFIDENCE_THRESHOLD

    def get_text(self, name: str) -> str:
        return (self.extraction.get_value(name) or "").strip()

    def get_amount(self, name: str) -> Decimal | None:
        return parse_cell_amount(self.extraction.fields.get(name))

    def get_date(self, name: str) -> date | None:
        return parse_cell_date(self.extraction.fields.get(name))

    def get_confidence(self, name: str) -> float:
        return self.extraction.fields[name].confidence if self.get_text(name) else 0.0

    def get_origin(self, name: str) -> str | None:
        return self.extraction.fields[name].origin if name in self.extraction.fields else None

    @property
    def is_credit_note(self) -> bool:
        return self.get_text("credit_note").lower() == "true"

    def has_unresolved_finding(self, name: str) -> bool:
        """Return whether field `name` has a reading finding that no user correction has
        resolved.
        """
        return self.get_origin(name) != "person" and any(
            finding.kind == "reading" and finding.field == name
            for finding in self.extraction.findings
        )

    def is_confident(self, cell: Field) -> bool:
        return cell.confidence >= max(self.min_confidence, HIGH_CONFIDENCE_THRESHOLD)

    def find_low_confidence_field(self, *names: str) -> str | None:
        """Return the least confident of the non-empty `names`, or None if all have high
        confidence.
        """
        low_confidence_fields = [
            name
            for name in names
            if self.get_text(name)
            and (
                self.has_unresolved_finding(name)
                or not self.is_confident(self.extraction.fields[name])
            )
        ]
        return min(low_confidence_fields, key=self.get_confidence, default=None)
