"""Align a template to a page using the static words that both contain."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Indel

from pipeline.engines.forms.tokens import Rect, Token, TokenizedPage

Points = NDArray[np.complex128]

_SCALE_RANGE = (0.5, 2.0)
_MAX_ROTATION_RADIANS = 0.15
_SEED_COUNT = 12


@dataclass(frozen=True, eq=False)
class Alignment:
    """A template-to-page transform. Points are complex, so `factor` both scales and rotates."""

    factor: complex = 1
    shift: complex = 0
    # Residual vertical scaling from the scanner or printer.
    vertical_scale: float = 1.0
    # Maps each matched template label to its page token.
    matches: dict[Token, Token] = field(default_factory=dict)
    # The subset of `matches` located at the projected position.
    position_matches: dict[Token, Token] = field(default_factory=dict)

    def transform_points(self, points: Points) -> Points:
        return np.asarray(
            self.factor * (points.real + 1j * self.vertical_scale * points.imag) + self.shift
        )

    def project_rects(self, rects: Sequence[Rect]) -> list[Rect]:
        """Project `rects` onto the page, correcting each by the residuals of its nearest labels.

        The correction compensates for paper curl and differences between editions of a form.
        """
        centres = self.transform_points(np.array([complex(rect.x, rect.y) for rect in rects]))
        if self.matches and rects:
            label_centres = self.transform_points(_get_centres(self.matches))
            residuals = _get_centres(self.matches.values()) - label_centres
            dx = np.subtract.outer(centres.real, label_centres.real)
            dy = np.subtract.outer(centres.imag, label_centres.imag)
            # Weight a label more for rectangles beside or below it than for those above it.
            dy = np.maximum(3 * dy, -5 * dy)
            # A value moves with the label at the start of its line, however far away that is.
            dx = np.where((dx > 0) & (dy < 0.03), dx / 3, dx)
            weights = 1 / np.square(np.square(dx) + np.square(dy) + 0.03**2)
            centres += (weights @ residuals.real + 1j * (weights @ residuals.imag)) / weights.sum(
                axis=1
            )
        half_scale = abs(self.factor) / 2
        return [
            Rect(centre.real, centre.imag, centre.real, centre.imag).add_padding(
                (rect.right - rect.left) * half_scale,
                (rect.bottom - rect.top) * half_scale * self.vertical_scale,
            )
            for rect, centre in zip(rects, centres.tolist(), strict=True)
        ]


def align_by_edges(example_page: TokenizedPage, tokenized_page: TokenizedPage) -> Alignment:
    """Align cards without static text, averaging the page-edge and text-origin offsets."""
    vertical_scale = tokenized_page.height / example_page.height
    if not (example_page.tokens and tokenized_page.tokens):
        return Alignment(vertical_scale=vertical_scale)
    shift = _find_text_origin(tokenized_page, 1) - _find_text_origin(example_page, vertical_scale)

    return Alignment(1, shift / 2, vertical_scale)


def _find_text_origin(tokenized_page: TokenizedPage, vertical_scale: float) -> complex:
    word_rects = [token.rect for token in tokenized_page.tokens if len(token.key) > 2] or [
        tokenized_page.tokens[0].rect
    ]
    return complex(
        min(rect.left for rect in word_rects), vertical_scale * min(rect.y for rect in word_rects)
    )


def align_by_labels(labels: Sequence[Token], tokenized_page: TokenizedPage) -> Alignment:
    """Fit the transform supported by the most `labels`.

    `matches` is empty if fewer than two agree.
    """
    page_tokens_by_key, labels_by_key = _group_by_key(tokenized_page.tokens), _group_by_key(labels)
    pairs = [
        (label, token)
        for key, key_labels in labels_by_key.items()
        if len(key_labels) * len(page_tokens_by_key.get(key, ())) <= 9
        for label in key_labels
        for token in page_tokens_by_key.get(key, ())
    ]
    if len(pairs) < 2:
        return Alignment()
    source, target = (_get_centres(paired_tokens) for paired_tokens in zip(*pairs, strict=True))
    inliers = _find_inliers(source, target, tokenized_page.text_height)
    if inliers.sum() < 2:
        return Alignment()
    for _ in range(3):
        alignment = _fit_transform(source[inliers], target[inliers], tokenized_page.text_height)
        projected_points = alignment.transform_points(source)
        inliers |= abs(projected_points - target) < tokenized_page.text_height
    position_matches = _match_by_position(labels, tokenized_page, alignment)
    matches = dict(position_matches)
    # A label below a variable-length list keeps only its horizontal position.
    for (label, token), residual in zip(pairs, (projected_points - target).tolist(), strict=True):
        is_unique = len(labels_by_key[label.key]) == len(page_tokens_by_key[label.key]) == 1
        if is_unique and abs(residual.real) < tokenized_page.text_height:
            matches.setdefault(label, token)
    return Alignment(
        alignment.factor, alignment.shift, alignment.vertical_scale, matches, position_matches
    )


def _group_by_key(tokens: Sequence[Token]) -> dict[str, list[Token]]:
    tokens_by_key = defaultdict(list)
    for token in tokens:
        if len(token.key) > 2:
            tokens_by_key[token.key].append(token)
    return tokens_by_key


def _get_centres(tokens: Iterable[Token]) -> Points:
    return np.array([token.centre for token in tokens], dtype=complex)


def _find_inliers(source: Points, target: Points, text_height: float) -> NDArray[np.bool_]:
    """Return the inlier mask of the best transform through any two evenly spaced seed pairs."""
    best_score, inliers = 0.0, np.zeros(len(source), dtype=bool)
    seeds = sorted({round(position) for position in np.linspace(0, len(source) - 1, _SEED_COUNT)})
    for first_index, second_index in combinations(seeds, 2):
        source_delta, target_delta = (
            source[second_index] - source[first_index],
            target[second_index] - target[first_index],
        )
        factor = target_delta / source_delta if source_delta else 0
        if not (
            _SCALE_RANGE[0] < abs(factor) < _SCALE_RANGE[1]
            and abs(np.angle(factor)) < _MAX_ROTATION_RADIANS
        ):
            continue
        offsets = source - source[first_index]
        hypotheses = [(1.0, offsets * factor)]
        if min(abs(source_delta.real), abs(source_delta.imag)) > 4 * text_height:
            # Vertical scaling without rotation is rarer, so it has a lower weight.
            scale_x, scale_y = (
                target_delta.real / source_delta.real,
                target_delta.imag / source_delta.imag,
            )
            if 0.8 * scale_x < scale_y < 1.25 * scale_x:
                hypotheses.append((0.7, offsets.real * scale_x + 1j * offsets.imag * scale_y))
        for weight, projected_offsets in hypotheses:
            errors = abs(projected_offsets + target[first_index] - target) / text_height
            if (score := weight * np.maximum(1 - errors, 0).sum()) > best_score:
                best_score, inliers = score, errors < 1
    return inliers


def _fit_transform(source: Points, target: Points, text_height: float) -> Alignment:
    """Fit `source` to `target` by least squares, regularized so clustered points keep unit
    scale.
    """
    centred_source, centred_target = source - source.mean(), target - target.mean()
    regularization = (2 * text_height) ** 2
    factor = complex(
        (np.vdot(centred_source, centred_target) + regularization)
        / (np.vdot(centred_source, centred_source).real + regularization)
    )
    target_y = (centred_target / factor).imag
    vertical_scale = float(
        (centred_source.imag @ target_y + 4 * regularization)
        / (centred_source.imag @ centred_source.imag + 4 * regularization)
    )
    projected_mean = Alignment(factor, 0, vertical_scale).transform_points(source).mean()
    return Alignment(factor, complex(target.mean() - projected_mean), vertical_scale)


def _match_by_position(
    labels: Sequence[Token], tokenized_page: TokenizedPage, alignment: Alignment
) -> dict[Token, Token]:
    """Match `labels` to the tokens at their projected positions, including short and misread
    ones.
    """
    token_points, projected_points = (
        _get_centres(tokenized_page.tokens) / tokenized_page.text_height,
        alignment.transform_points(_get_centres(labels)) / tokenized_page.text_height,
    )
    distances = np.square(np.subtract.outer(projected_points.real, token_points.real) / 1.6)
    distances += np.square(np.subtract.outer(projected_points.imag, token_points.imag))
    near_pairs = np.nonzero(distances < 1)
    matches: dict[Token, Token] = {}
    matched_tokens: set[Token] = set()
    for label_index, token_index in np.transpose(near_pairs)[
        np.argsort(distances[near_pairs])
    ].tolist():
        label, token = labels[label_index], tokenized_page.tokens[token_index]
        if label in matches or token in matched_tokens:
            continue
        if Indel.normalized_similarity(label.key, token.key) >= 0.75:
            matches[label] = token
            matched_tokens.add(token)
    return matches
