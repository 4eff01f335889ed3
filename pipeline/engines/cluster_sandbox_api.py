"""Clustering entry points that run in the sandbox. Imports are local, as in `sandbox_api`."""

from collections.abc import Sequence

from pipeline.domain.pages import deserialize_page


def compute_page_signatures(serialized_pages: Sequence[bytes]) -> list[bytes]:
    from pipeline.engines.clustering.signatures import compute_signature

    return [compute_signature(deserialize_page(page)) for page in serialized_pages]


def cluster_signatures(signatures: Sequence[bytes]) -> list[list[int]]:
    from pipeline.engines.clustering.clusters import find_clusters
    from pipeline.engines.clustering.signatures import decode_signatures

    return find_clusters(decode_signatures(signatures))


def select_examples(signatures: Sequence[bytes], count: int) -> list[int]:
    from pipeline.engines.clustering.clusters import select_varied_members
    from pipeline.engines.clustering.signatures import decode_signatures

    return select_varied_members(decode_signatures(signatures), count)
