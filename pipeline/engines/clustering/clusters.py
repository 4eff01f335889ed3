"""Cluster pages in O(n log n) time, and select varied members of a cluster.

Each round partitions the current groups into blocks of similar ones and merges only within a block.
"""

from collections.abc import Iterator

import numpy as np

from pipeline.engines.classification.text_ngrams import FloatArray, IndexArray
from pipeline.engines.clustering.agglomeration import Group, merge_groups, sample_group
from pipeline.engines.clustering.signatures import (
    SignatureArray,
    get_layout_vectors,
    get_text_vectors,
)

BLOCK_SIZE = 256
MIN_CLUSTER_SIZE = 3
_MAX_ROUND_COUNT = 8
_SPLIT_SAMPLE_SIZE = 256
_SPLIT_ITERATION_COUNT = 4
# Bounds the depth of the partition.
_MIN_SPLIT_FRACTION = 0.1


def find_clusters(signatures: SignatureArray) -> list[Group]:
    """Return the clusters of at least MIN_CLUSTER_SIZE rows of `signatures`, largest first.

    The members of each are ordered from the most to the least typical.
    """
    groups = [[index] for index in range(len(signatures))]
    random = np.random.default_rng(0)
    for _ in range(_MAX_ROUND_COUNT if groups else 0):
        is_last_round = len(groups) <= BLOCK_SIZE
        centroids = np.empty((len(groups), get_layout_vectors(signatures[:1]).size), np.float32)
        for centroid, group in zip(centroids, groups, strict=True):
            centroid[:] = get_layout_vectors(signatures[sample_group(group)]).mean(0)
        groups = [
            merged_group
            for block in _partition_rows(centroids, np.arange(len(groups)), random)
            for merged_group in merge_groups(signatures, [groups[index] for index in block])
        ]
        if is_last_round:
            break
    clusters = (sorted(group) for group in groups if len(group) >= MIN_CLUSTER_SIZE)
    return [
        _sort_by_typicality(signatures, cluster)
        for cluster in sorted(clusters, key=lambda cluster: (-len(cluster), cluster[0]))
    ]


def select_varied_members(signatures: SignatureArray, count: int) -> list[int]:
    """Return `count` rows of `signatures` that together are closest to all the others.

    Unlike the most distant rows, these cover the common variants and exclude outliers.
    """
    layouts, texts = get_layout_vectors(signatures), get_text_vectors(signatures)
    similarities = layouts @ layouts.T + texts @ texts.T
    np.fill_diagonal(similarities, 0)
    # A selected row counts as covered by itself only as well as by its nearest neighbour.
    np.fill_diagonal(similarities, similarities.max(1))
    coverage = np.zeros(len(signatures), np.float32)
    selected: list[int] = []
    for _ in range(min(count, len(signatures))):
        totals = np.maximum(similarities, coverage).sum(1)
        totals[selected] = -np.inf
        selected.append(int(totals.argmax()))
        coverage = np.maximum(coverage, similarities[selected[-1]])
    return selected


def _partition_rows(
    vectors: FloatArray, rows: IndexArray, random: np.random.Generator
) -> Iterator[IndexArray]:
    """Bisect `rows` by 2-means until each part has at most BLOCK_SIZE."""
    if len(rows) <= BLOCK_SIZE:
        yield rows
        return
    sample = vectors[random.choice(rows, _SPLIT_SAMPLE_SIZE)]
    first_mean, second_mean = sample[:2]
    for _ in range(_SPLIT_ITERATION_COUNT):
        is_first = (sample - (first_mean + second_mean) / 2) @ (first_mean - second_mean) > 0
        if 0 < is_first.sum() < len(sample):
            first_mean, second_mean = sample[is_first].mean(0), sample[~is_first].mean(0)
    projections = np.concatenate(
        [vectors[chunk] @ (first_mean - second_mean) for chunk in _split_chunks(rows)]
    )
    fraction = np.clip(is_first.mean(), _MIN_SPLIT_FRACTION, 1 - _MIN_SPLIT_FRACTION)
    for part in np.split(rows[np.argsort(-projections)], [round(fraction * len(rows))]):
        yield from _partition_rows(vectors, part, random)


def _sort_by_typicality(signatures: SignatureArray, cluster: Group) -> Group:
    sample, rows = signatures[sample_group(cluster)], np.array(cluster)
    layout, text = get_layout_vectors(sample).mean(0), get_text_vectors(sample).mean(0)
    scores = [
        get_layout_vectors(signatures[chunk]) @ layout + get_text_vectors(signatures[chunk]) @ text
        for chunk in _split_chunks(rows)
    ]
    return [cluster[index] for index in np.argsort(-np.concatenate(scores), kind="stable")]


def _split_chunks(rows: IndexArray) -> list[IndexArray]:
    """Split `rows`, so that indexing with them copies a bounded amount of memory."""
    return np.array_split(rows, len(rows) // 4096 + 1)
