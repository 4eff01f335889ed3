"""The request bodies of decisions."""

from typing import Annotated, Literal

import msgspec

from pipeline.web.request_bodies import RequestBody

Comment = Annotated[str, msgspec.Meta(description="Recorded in the document's timeline.")]
RequestId = Annotated[
    str,
    msgspec.Meta(
        max_length=100,
        description="A unique id. Repeating the request returns its result instead of 409.",
    ),
]
Entries = Annotated[
    dict[str, str | None],
    msgspec.Meta(description="The entered text by name. Empty text or null removes the value."),
]


class RowEntry(RequestBody, frozen=True, kw_only=True):
    """A table row: a copy of the saved row number `row`, if any, with `values` applied."""

    row: int | None = None
    values: Entries = msgspec.field(default_factory=dict)


class DocumentReference(RequestBody, frozen=True, kw_only=True):
    """A document at the version that the client last read."""

    id: str
    version: int


class DecisionBody(RequestBody, frozen=True, kw_only=True):
    """`version` is the one that the client last read. `reason` is a synonym of `comment`."""

    version: int
    comment: Comment = ""
    reason: Comment = ""
    request_id: RequestId = ""


class CorrectionBody(DecisionBody, frozen=True, kw_only=True):
    """Entered values. A table replaces the saved table, so omitted rows are removed."""

    fields: Entries = msgspec.field(default_factory=dict)
    tables: dict[str, list[RowEntry]] = msgspec.field(default_factory=dict)
    as_typed: bool = False


class TypeBody(CorrectionBody, frozen=True, kw_only=True):
    """The name of the document's new type."""

    type: str


class MergeBody(CorrectionBody, frozen=True, kw_only=True):
    """`with` is the adjacent document."""

    adjacent_document: DocumentReference = msgspec.field(name="with")


class SplitBody(CorrectionBody, frozen=True, kw_only=True):
    """`page` starts the second document, and is numbered within the file."""

    page: int


class DesignationBody(DecisionBody, frozen=True, kw_only=True):
    """Whether this document is the one in its file that supersedes the upload's target."""

    is_new_version: bool


class BulkDecisionBody(RequestBody, frozen=True, kw_only=True):
    """One decision for several documents. `type` is required for the decision of that name."""

    decision: Literal["approve", "reject", "retry", "type"]
    documents: Annotated[list[DocumentReference], msgspec.Meta(max_length=200)]
    type: str = ""
    comment: Comment = ""
