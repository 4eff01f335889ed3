"""Average-linkage clustering of one block of page groups.

Two groups merge only if their pages resemble each other almost as much as the pages within each
group do, in both layout and text. Content that different kinds of page share therefore does not
join them: whatever is specific to one kind is missing from the other.
"""

import numpy as np

from pipeline.engines.classification.text_ngrams import FloatArray
from pipeline.engines.clustering.signatures import (
    SignatureArray,
    get_cropped_layout_vectors,
    get_layout_vectors,
    get_text_vectors,
)

# The indices of pages in the signature array.
type Group = list[int]

# A larger group is represented by a sample of this size.
_MAX_SAMPLE_SIZE = 24
_MIN_LAYOUT_SIMILARITY = 0.35
# Without any one edge band, so that a caption strip or a ruler alone is not enough.
_MIN_CROPPED_SIMILARITY = 0.3
# The least similarity between two groups, as a fraction of the greater cohesion (the mean
# similarity within a group).
_MIN_LAYOUT_RATIO = 0.75
_MIN_TEXT_RATIO = 0.75
# The text similarity that common words and hash collisions account for.
_TEXT_TOLERANCE = 0.08
_TEXT_WEIGHT = 0.5


def sample_group(group: Group) -> Group:
    return group[:: -(-len(group) // _MAX_SAMPLE_SIZE)]


def merge_groups(signatures: SignatureArray, groups: list[Group]) -> list[Group]:
    """Merge the most similar pair of `groups` until no pair qualifies."""
    groups = [list(group) for group in groups]
    linkage = _Linkage(signatures, groups)
    scores = linkage.compute_scores(slice(None))
    np.fill_diagonal(scores, 0)
    is_active = np.ones(len(groups), bool)
    while scores.flat[best_index := int(scores.argmax())] > 0:
        target, source = divmod(best_index, len(groups))
        groups[target] += groups[source]
        is_active[source] = False
        linkage.merge_rows(target, source)
        row = linkage.compute_scores(slice(target, target + 1))[0] * is_active
        row[target] = 0
        scores[target] = scores[:, target] = row
        scores[source] = scores[:, source] = 0
    return [groups[index] for index in np.flatnonzero(is_active)]


class _Linkage:
    """The sums of pairwise similarities between groups. A merge only adds two rows."""

    def __init__(self, signatures: SignatureArray, groups: list[Group]) -> None:
        samples = [sample_group(group) for group in groups]
        self._sizes = np.array([len(sample) for sample in samples], np.float32)
        starts = (np.cumsum(self._sizes) - self._sizes).astype(np.intp)
        pages = signatures[np.concatenate(samples)]
        channels = [
            get_layout_vectors(pages),
            get_text_vectors(pages),
            *get_cropped_layout_vectors(pages),
        ]
        totals = [np.add.reduceat(vectors, starts) for vectors in channels]
        self._sums = np.array([total @ total.T for total in totals])
        # Exclude each page's similarity to itself, which is 0 if it has no text.
        for sums, vectors in zip(self._sums, channels[:2], strict=False):
            self_similarities = np.add.reduceat(np.einsum("ij,ij->i", vectors, vectors), starts)
            np.fill_diagonal(sums, sums.diagonal() - self_similarities)

    def merge_rows(self, target: int, source: int) -> None:
        self._sums[:, target] += self._sums[:, source]
        self._sums[:, :, target] += self._sums[:, :, source]
        self._sizes[target] += self._sizes[source]

    def compute_scores(self, rows: slice) -> FloatArray:
        """Return the similarity of the groups in `rows` to every group, or 0 if they may not
        merge.
        """
        sizes = self._sizes
        similarities = self._sums[:, rows] / (sizes[rows, None] * sizes)
        layout, text = similarities[:2]
        pair_counts = np.maximum(sizes * (sizes - 1), 1)
        cohesions = self._sums[:2].diagonal(axis1=1, axis2=2) / pair_counts
        # A small group consists of the closest pages, so its cohesion is an overestimate.
        cohesions *= 1 - 1 / (sizes + 2)
        layout_cohesion, text_cohesion = np.maximum(cohesions[:, rows, None], cohesions[:, None])
        can_merge = (
            (layout >= _MIN_LAYOUT_SIMILARITY)
            & (similarities[2:].min(0) >= _MIN_CROPPED_SIMILARITY)
            & (layout >= _MIN_LAYOUT_RATIO * layout_cohesion)
            & (text >= _MIN_TEXT_RATIO * text_cohesion - _TEXT_TOLERANCE)
        )
        return np.asarray((layout + _TEXT_WEIGHT * text) * can_merge)
