"""Comb fields: values written with one character to a box."""

from collections.abc import Sequence
from itertools import pairwise
from statistics import median

from pipeline.engines.forms.tokens import Span, Token, join_token_text


def is_comb_sample(text: str, span: Span) -> bool:
    """Return whether OCR split the labelled `text` into many more words than it has."""
    extra_count = len(join_token_text(span).split()) - len(text.split())
    return extra_count >= max(2, len(text) / 4)


def is_comb_line(run: Span) -> bool:
    """Return whether `run` has at least four characters, widely spaced at a regular pitch."""
    # Spaced letters are already merged into one token, which is then unusually wide.
    if sum(len(token.text) == 1 for token in run) < 2 or any(
        len(token.text) > 1
        and token.rect.right - token.rect.left
        < 0.8 * len(token.text) * (token.rect.bottom - token.rect.top)
        for token in run
    ):
        return False
    offsets = [
        second.rect.x - first.rect.x
        for first, second in pairwise(run)
        if len(first.text) == len(second.text) == 1
    ]
    pitch = median(offsets) if offsets else 0
    return (
        pitch > 0
        and sum(len(token.key) for token in run) >= 4
        and all(abs(offset / pitch - round(offset / pitch)) < 0.25 for offset in offsets)
    )


def join_comb_text(run: Sequence[Token]) -> str:
    """Join the tokens of `run`, with a space only where a box is empty."""
    character_count = sum(len(token.text) for token in run)
    gaps = [second.rect.left - first.rect.right for first, second in pairwise(run)]
    pitch = (run[-1].rect.right - run[0].rect.left) / max(character_count - 0.5, 1)
    return run[0].text + "".join(
        " " * (gap > 1.05 * pitch) + token.text for gap, token in zip(gaps, run[1:], strict=True)
    )
