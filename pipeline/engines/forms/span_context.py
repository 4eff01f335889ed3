"""The features of candidate spans that depend on the probable spans of the other fields."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pipeline.engines.forms.span_features import FieldCandidates, Matrix
from pipeline.engines.forms.tokens import Span, TokenizedPage

# Each relation between two spans is one of this many classes.
_CLASS_COUNT = 13
_RELATION_COUNT = 4
# Every candidate is compared with this many of the most probable ones of each other field.
_RIVAL_COUNT = 4


class SpanContext:
    """The pairwise relations between the candidates of all fields of a page.

    Probabilities and features have one row for each candidate of each field, in order.
    """

    def __init__(self, fields: Sequence[FieldCandidates]) -> None:
        page = fields[0].layout.page
        sizes = [len(field.spans) for field in fields]
        self.starts = np.cumsum(sizes) - sizes
        self.field_indices = np.repeat(np.arange(len(fields)), sizes)
        membership = np.vstack([field.membership for field in fields])
        neighbours = [
            [token.index if token else -1 for token in tokens]
            for field in fields
            for tokens in (*(view.neighbours for view in field.views), [None] * 4, [None] * 4)
        ]
        # Only the tokens that some candidate has or touches need a column.
        columns = np.union1d(np.flatnonzero(membership.any(axis=0)), np.ravel(neighbours))
        self._membership = membership[:, columns].astype(np.float32)
        self._neighbours = np.searchsorted(columns, neighbours)
        self._is_free = np.array(
            [
                index >= 0 and page.tokens[index] not in fields[0].layout.static_tokens
                for index in columns
            ]
        )
        self._positions = np.array(
            [np.append(f.token_scores.position, -9)[columns] for f in fields]
        )
        self._backgrounds = np.append(fields[0].token_scores.background, 0)[columns]
        self._unassigned_rates = np.array(
            [
                np.mean([example.unassigned_flags for example in field.profile.examples], axis=0)
                for field in fields
            ]
        )
        self._extents = _get_extents([span for field in fields for span in field.spans], page)
        self._relation_scores = _score_relations(fields).astype(np.float32)

    def build_features(self, probabilities: Matrix) -> Matrix:
        """Return the features of every candidate, given the current `probabilities`."""
        membership, field_indices = self._membership, self.field_indices
        own_claims = np.add.reduceat(probabilities[:, None] * membership, self.starts)
        other_claims = np.minimum(own_claims.sum(axis=0) - own_claims, 1)
        order = np.lexsort((-probabilities, field_indices))
        rivals = order[np.arange(len(order)) - self.starts[field_indices] < _RIVAL_COUNT]
        rival_starts = np.searchsorted(field_indices[rivals], np.arange(len(self.starts)))
        is_overlapping = membership @ membership[rivals].T > 0
        overlaps = np.add.reduceat(is_overlapping * probabilities[rivals], rival_starts, axis=1)
        overlaps[np.arange(len(overlaps)), field_indices] = 0
        unclaimed = (1 - other_claims) * self._is_free
        neighbour_keys = field_indices[:, None], self._neighbours
        unassigned_rates = self._unassigned_rates[field_indices]
        # Tokens that would be left to no field, although they look like this field's or a value.
        orphan_weights = [
            own_claims,
            np.exp(self._positions),
            np.exp(self._positions) * (1 - np.exp(np.minimum(self._backgrounds, 0))),
        ]
        orphans = np.column_stack(
            [
                ((weights * unclaimed)[field_indices] * (1 - membership)).sum(axis=1)
                for weights in orphan_weights
            ]
        )
        min_orphans = np.minimum.reduceat(orphans, self.starts)[field_indices]
        agreements = self._relation_scores[
            np.arange(_RELATION_COUNT)[:, None, None],
            field_indices[:, None],
            field_indices[rivals],
            _classify_relations(self._extents, self._extents[rivals]),
        ]
        agreements = np.add.reduceat(agreements * probabilities[rivals], rival_starts, axis=2)
        return np.column_stack(
            [
                np.log(probabilities + 1e-4) / 4,
                probabilities,
                np.log(1.001 - overlaps.max(axis=1)) / 3,
                overlaps.sum(axis=1),
                (other_claims[field_indices] * membership).sum(axis=1)
                / np.maximum(membership.sum(axis=1), 1),
                other_claims[neighbour_keys],
                unclaimed[neighbour_keys],
                unassigned_rates,
                unclaimed[neighbour_keys] * (1 - unassigned_rates),
                (1 - unclaimed[neighbour_keys]) * unassigned_rates,
                np.log1p(orphans - min_orphans),
                np.log1p(orphans),
                np.arcsinh(agreements.sum(axis=2).T),
                agreements.min(axis=2).T,
                agreements.max(axis=2).T,
            ]
        )


def _score_relations(fields: Sequence[FieldCandidates]) -> Matrix:
    """Score each class of each relation between two fields by its frequency on the templates.

    A score is positive for a usual class, and negative for one that breaks a regularity.
    """
    counts = np.zeros((_RELATION_COUNT, len(fields), len(fields), _CLASS_COUNT))
    for aligned in dict.fromkeys(t for field in fields for t in field.profile.templates):
        spans = [aligned.template.fields.get(field.profile.name, ()) for field in fields]
        extents = _get_extents(spans, aligned.template.tokenized_page)
        counts += _classify_relations(extents, extents)[..., None] == np.arange(_CLASS_COUNT)
    # Class 0 is a pair with a blank field.
    counts[..., 0] = 0
    totals = counts.sum(axis=-1, keepdims=True)
    consistencies = (counts * (counts - 1)).sum(axis=-1, keepdims=True) / (totals**2 + totals + 1)
    scores = np.where(counts > 0, counts / (totals + 1), -2 * consistencies)
    scores[..., 0] = 0
    scores[:, np.arange(len(fields)), np.arange(len(fields))] = 0
    return scores


def _get_extents(spans: Sequence[Span], page: TokenizedPage) -> Matrix:
    """Return the first and last token index, the first and last row, and the left of `spans`."""
    rows, extents = page.row_indices, np.full((len(spans), 5), -1.0)
    for extent, span in zip(extents, spans, strict=True):
        if span:
            first, last = span[0].index, span[-1].index
            extent[:] = first, last, rows[first], rows[last], span[0].rect.left / page.text_height
    return extents


def _classify_relations(extents: Matrix, other_extents: Matrix) -> NDArray[np.intp]:
    """Return the order, adjacency, row offset and indentation of each pair of spans."""
    first, last, first_row, last_row, left = extents.T[:, :, None]
    other_first, other_last, other_first_row, other_last_row, other_left = other_extents.T
    is_before = first < other_first
    direction = np.where(is_before, 1, -1)
    row_offset = np.where(is_before, other_first_row - last_row, first_row - other_last_row)
    classes = _CLASS_COUNT // 2 + np.array(
        [
            direction,
            direction * ((last + 1 == other_first) | (first == other_last + 1)),
            direction * (np.clip(row_offset, 0, 4) + 1),
            np.sign(other_left - left) * np.digitize(abs(other_left - left), [0.8, 5, 15]),
        ]
    )
    return np.asarray(classes * ((first >= 0) & (other_first >= 0)), np.intp)
