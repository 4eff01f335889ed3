"""The response models of the routes for clusters, types, progress and quality samples."""

from msgspec import Struct

from pipeline.domain.document_types import ValueKind
from pipeline.web.response_bodies import DocumentSummary, ListedDocument


class ClusterSummary(Struct, kw_only=True):
    id: str
    size: int
    preview_ids: list[str]


class ClusterList(Struct, kw_only=True):
    """The largest clusters. The last three values count documents."""

    clusters: list[ClusterSummary]
    cluster_count: int
    clustered: int
    being_filed: int
    unclassified: int


class ClusterDetails(Struct, kw_only=True):
    id: str
    size: int
    documents: list[DocumentSummary]
    next: int | None


class ClusterTypeResult(Struct, kw_only=True):
    """`count` is the number of documents that will be filed as `type`."""

    type: str
    count: int


class ValueNames(Struct, kw_only=True):
    fields: list[str]
    tables: dict[str, list[str]]


class TypeDescription(ValueNames, kw_only=True):
    """An update must send `version`. `in_examples` has the names that the examples use."""

    name: str
    version: str
    kinds: dict[str, ValueKind]
    examples: int
    examples_with_values: int
    in_examples: ValueNames


class TypeList(Struct, kw_only=True):
    """`saving` names the types whose latest definition is not in force yet."""

    types: list[TypeDescription]
    saving: list[str]


class SavedType(Struct, kw_only=True):
    name: str


class PageWord(Struct, kw_only=True):
    text: str
    box: list[float]


class WordList(Struct, kw_only=True):
    words: list[PageWord]


class PageCounts(Struct, kw_only=True):
    pages: int
    done: int
    published: int
    waiting: int
    published_without_review: int
    share_without_review: float | None


class PageProgress(PageCounts, kw_only=True):
    pages_per_minute: float | None
    seconds_left: int | None


class IntervalCounts(PageCounts, kw_only=True):
    start: str


class UploadProgress(PageProgress, kw_only=True):
    id: str
    source: str
    arrived_at: str


class ProgressReport(Struct, kw_only=True):
    overall: PageProgress
    interval_seconds: int
    history: list[IntervalCounts]
    uploads: list[UploadProgress]
    next: int | None


class TypeQuality(Struct, kw_only=True):
    """`interval` is the 95% confidence interval of `error_rate`."""

    type: str
    pending: int
    checked: int
    wrong: int
    error_rate: float | None
    interval: list[float]


class QualityReport(Struct, kw_only=True):
    """`documents` are the sampled documents that have no verdict yet."""

    types: list[TypeQuality]
    documents: list[ListedDocument]


class DrawnSample(Struct, kw_only=True):
    document_ids: list[str]
