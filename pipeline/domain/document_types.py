"""Document type definitions, and example pages with their labelled values."""

import unicodedata
from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta, Struct

from pipeline.domain.pages import Page

BUILT_IN_TYPES = ("master-card", "index-card", "red-cross-card", "invoice", "receipt")
# In `reviewed-files` this directory rejects a document, so the name is reserved.
REJECTED_DIRECTORY = "rejected"

ValueKind = Literal["text", "code", "date", "number"]


def normalize_type_name(directory_name: str) -> str:
    """Return the type name for `directory_name`, in any script.

    Empty if it has no letter or digit.
    """
    characters = (
        char if char == "_" or unicodedata.category(char)[0] in "LMN" else " "
        for char in unicodedata.normalize("NFKC", directory_name).lower()
    )
    name = "-".join("".join(characters).split()).strip("_-")
    # Also accept the container name, which is the plural of a built-in type.
    singular_name = name.replace("_", "-").removesuffix("s")
    return singular_name if singular_name in BUILT_IN_TYPES else name


class FieldRule(Struct, frozen=True, forbid_unknown_fields=True):
    """Rule for converting the text of a field or table column to its value."""

    kind: ValueKind = "text"
    digits_only: bool = False
    # Replacements for the entire text or, failing that, its leading letters.
    map: Annotated[dict[str, str], Meta(description='a map to strings, as in { P = "PAL" }')] = {}
    # Settings that disambiguate text such as 3/4/21 or 1.234.
    date_order: Literal["dmy", "mdy"] | None = None
    century: Literal[1600, 1700, 1800, 1900, 2000] | None = None
    decimal_mark: Literal[".", ","] | None = None


@dataclass(frozen=True)
class TypeDefinition:
    name: str
    container: str
    # The type of the reverse side, which joins this document if it is the next page.
    reverse: str | None = None
    # Names of required fields and tables.
    required: tuple[str, ...] = ()
    # Keyed by field or table column name.
    rules: dict[str, FieldRule] = field(default_factory=dict)
    # The names that `type.toml` declares, followed by the others that the examples' values have,
    # including empty ones. A front includes those of its reverse.
    field_names: tuple[str, ...] = ()
    table_columns: dict[str, tuple[str, ...]] = field(default_factory=dict)
    # An invalid definition file, without which documents of this type would be published
    # incomplete.
    broken_file: str | None = None


@dataclass(frozen=True)
class ExampleValues:
    """The labelled values of an example, as source text."""

    fields: dict[str, str] = field(default_factory=dict)
    # Empty rows are omitted.
    tables: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    # The column names of each table, including those that only empty rows have.
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict, compare=False)

    @property
    def non_empty_names(self) -> list[str]:
        """The names of the fields and tables that are not empty."""
        return [name for name, content in (self.fields | self.tables).items() if content]


@dataclass(frozen=True)
class Example:
    type: str
    # Path relative to `type-examples`, such as "master-card/front 1.jpg".
    name: str
    page: Page
    # The values of the entire file. All its pages share the same name and values.
    values: ExampleValues | None = None


@dataclass(frozen=True)
class ExampleFiles:
    """The contents of `type-examples` by relative path: parsed pages, and raw bytes of other
    files.
    """

    pages: dict[str, list[Page]] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)


@dataclass(frozen=True)
class Catalog:
    """All built-in and custom types, and the active examples."""

    types: dict[str, TypeDefinition]
    examples: tuple[Example, ...] = ()
    # Unusable files, as (path relative to `type-examples`, error message).
    problems: tuple[tuple[str, str], ...] = ()
