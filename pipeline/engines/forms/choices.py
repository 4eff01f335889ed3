"""Fields that are filled in by ticking boxes, located on the examples.

The labelled value is either the printed text of the ticked options, or a word such as "yes" for
the state of one box.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz import fuzz

from pipeline.domain.document_types import ExampleValues
from pipeline.engines.forms.alignment import Alignment
from pipeline.engines.forms.tokens import Rect, Token, TokenizedPage, build_match_key, enclose_rects

# Each word for an empty box, with the word for a ticked one in the same style.
TRUE_BY_FALSE_TEXT = {
    "": "x",
    "no": "yes",
    "false": "true",
    "☐": "☒",
    "nein": "ja",
    "non": "oui",
    "لا": "نعم",
}
TRUE_TEXTS = (*TRUE_BY_FALSE_TEXT.values(), "✓", "✔", "☑")


class Option(NamedTuple):
    rect: Rect
    is_checked: bool
    label: str
    label_rect: Rect


class Choice(NamedTuple):
    options: tuple[Option, ...]
    # Whether the value is the state of the only option, not the labels of the ticked ones.
    is_flag: bool

    @property
    def rect(self) -> Rect:
        return enclose_rects(option.rect for option in self.options)


def get_options(page: TokenizedPage, include_unlabelled: bool = False) -> list[Option]:
    checkboxes = page.page.checkboxes + page.page.unlabelled_checkboxes * include_unlabelled
    return [
        Option(page.box_to_rect(box), is_checked, label, page.box_to_rect(label_box))
        for box, is_checked, label, label_box in checkboxes
    ]


def get_option_tokens(page: TokenizedPage) -> set[Token]:
    """Return the tokens that label a tick box, which are static text and never a typed value."""
    return {
        token
        for option in get_options(page)
        for token in page.tokens
        if option.label_rect.contains_point(token.rect.x, token.rect.y)
    }


def locate_choices(
    page: TokenizedPage,
    values: ExampleValues,
    peers: Sequence[tuple[TokenizedPage, ExampleValues, Alignment]],
) -> dict[str, Choice]:
    """Find the boxes of each field whose value they explain on `page` and on most `peers`."""
    choices = {}
    peers = [peer for peer in peers if peer[0].page.checkboxes]
    for name, text in values.fields.items() if page.page.checkboxes else ():
        if not (text or any(peer_values.fields.get(name) for _, peer_values, _ in peers)):
            continue
        candidates = list(iter_matching_choices(page, text, get_options(page)))
        votes = [0.0] * len(candidates)
        for peer_page, peer_values, alignment in peers:
            peer_choices = list(
                iter_matching_choices(
                    peer_page, peer_values.fields.get(name, ""), get_options(peer_page)
                )
            )
            peer_rects = alignment.project_rects([choice.rect for choice in peer_choices])
            for index, candidate in enumerate(candidates):
                votes[index] += any(
                    choice.is_flag == candidate.is_flag
                    and rect.contains_point(candidate.rect.x, candidate.rect.y)
                    for choice, rect in zip(peer_choices, peer_rects, strict=True)
                )
        scores = {
            candidate: count
            + 0.5 * _is_named(name, candidate, page)
            + 0.1 * (not candidate.is_flag)
            for candidate, count in zip(candidates, votes, strict=True)
            if 2 * count >= len(peers)
        }
        best_choices = [choice for choice in scores if scores[choice] == max(scores.values())]
        # Two questions with the same answers on every example cannot be told apart.
        if len(best_choices) == 1:
            choices[name] = best_choices[0]
    return choices


def iter_matching_choices(
    page: TokenizedPage, text: str, options: list[Option]
) -> Iterator[Choice]:
    """Yield the groups of `options` and the single ones whose ticks have the value `text`."""
    key = build_match_key(text)
    for group in _group_options([option for option in options if option.label], page):
        labels = "".join(build_match_key(option.label) for option in group if option.is_checked)
        if fuzz.ratio(labels, key) >= 85 and bool(key) == bool(text):
            yield Choice(group, False)
    if text.lower() in (*TRUE_TEXTS, *TRUE_BY_FALSE_TEXT):
        is_checked = text.lower() in TRUE_TEXTS
        yield from (
            Choice((option,), True) for option in options if option.is_checked == is_checked
        )


def _group_options(options: list[Option], page: TokenizedPage) -> list[tuple[Option, ...]]:
    """Group `options` into questions: adjacent boxes in a row, or single ones in a column."""
    text_height = page.text_height
    rows: list[list[Option]] = []
    for option in sorted(options):
        for row in rows:
            gap = Rect(row[-1].label_rect.right, option.rect.top, *option.rect[2:])
            gap = gap._replace(right=min(option.rect.left, option.label_rect.left))
            if abs(row[-1].rect.y - option.rect.y) < 0.6 * text_height and not any(
                token.key and gap.contains_point(token.rect.x, token.rect.y)
                for token in page.tokens
            ):
                row.append(option)
                break
        else:
            rows.append([option])
    groups: list[list[Option]] = []
    for row in sorted(rows, key=lambda row: row[0].rect.y):
        for group in groups:
            is_below = (
                abs(group[0].rect.x - row[0].rect.x) < text_height
                and 0 < row[0].rect.y - group[-1].rect.y < 2.6 * text_height
            )
            # A repeated option, such as "Yes", starts the next question.
            labels = {build_match_key(option.label) for option in group}
            is_new = labels.isdisjoint(build_match_key(option.label) for option in row)
            if is_below and is_new and not _has_question(row[0], page):
                group += row
                break
        else:
            groups.append(row)
    return [tuple(group) for group in groups]


def _has_question(option: Option, page: TokenizedPage) -> bool:
    """Return whether text precedes `option` on its line."""
    left = min(option.rect.left, option.label_rect.left)
    return any(
        len(token.key) > 2
        and abs(token.rect.y - option.rect.y) < 0.6 * page.text_height
        and 0 < left - token.rect.x < 20 * page.text_height
        for token in page.tokens
    )


def _is_named(name: str, choice: Choice, page: TokenizedPage) -> bool:
    """Return whether a word of the field `name` labels the flag or precedes the options."""
    first = choice.options[0]
    return any(
        len(token.key) > 2
        and token.key[:5] in build_match_key(name)
        and (
            first.label_rect.contains_point(token.rect.x, token.rect.y)
            if choice.is_flag
            else -0.6 < (first.rect.y - token.rect.y) / page.text_height < 1.3
        )
        for token in page.tokens
    )
