"""Container and queue names. External programs depend on them."""

INCOMING = "incoming-files"
UNPROCESSED = "unprocessed-files"
ORIGINALS = "original-files"
QUARANTINED = "quarantined-files"
UNCLASSIFIED = "unclassified-files"
REVIEWED = "reviewed-files"
EXAMPLES = "type-examples"
MASTER_DATA = "master-data"
PUBLISHED = "published-documents"
RANGE_FILES = "range-files"

SYSTEM_CONTAINERS = (
    INCOMING,
    UNPROCESSED,
    ORIGINALS,
    QUARANTINED,
    UNCLASSIFIED,
    REVIEWED,
    EXAMPLES,
    MASTER_DATA,
    PUBLISHED,
    RANGE_FILES,
)
BUILT_IN_TYPE_CONTAINERS = {
    "master-card": "master-cards",
    "index-card": "index-cards",
    "red-cross-card": "red-cross-cards",
    "invoice": "invoices",
    "receipt": "receipts",
}
CONTAINERS = (*SYSTEM_CONTAINERS, *BUILT_IN_TYPE_CONTAINERS.values())
# The containers that users upload files to.
INPUT_CONTAINERS = (EXAMPLES, MASTER_DATA, INCOMING, REVIEWED)

INGESTION_QUEUE = "document-ingestion-queue"
SPLIT_QUEUE = "document-split-classification-queue"
EXTRACTION_QUEUE = "document-extraction-queue"
VALIDATION_QUEUE = "document-validation-queue"
PUBLICATION_QUEUE = "document-publication-queue"

# One queue per stage, in pipeline order.
STAGE_QUEUES = {
    "ingestion": INGESTION_QUEUE,
    "split": SPLIT_QUEUE,
    "extraction": EXTRACTION_QUEUE,
    "validation": VALIDATION_QUEUE,
    "publication": PUBLICATION_QUEUE,
}
QUEUES = tuple(STAGE_QUEUES.values())


def get_poison_queue_name(queue: str) -> str:
    return f"{queue}-poison"
