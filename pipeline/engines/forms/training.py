"""Train the templates of one form type: value positions, static labels and alignment mode."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rapidfuzz import fuzz

from pipeline.domain.document_types import ExampleValues
from pipeline.domain.form_evidence import Reading
from pipeline.domain.parsing.cleansing import is_ditto
from pipeline.engines.forms.alignment import Alignment, align_by_edges, align_by_labels
from pipeline.engines.forms.assignment import assign_values
from pipeline.engines.forms.choice_columns import locate_choice_columns
from pipeline.engines.forms.choices import get_option_tokens, locate_choices
from pipeline.engines.forms.risks import ROW_COUNT_RISK, Outcome
from pipeline.engines.forms.templates import (
    MIN_DISTINCTIVE_LABELS,
    FormTemplate,
    compute_word_overlap,
)
from pipeline.engines.forms.tokens import (
    Span,
    Token,
    build_match_key,
    get_span_rect,
    join_token_text,
)
from pipeline.engines.forms.value_search import FuzzyMatcher, locate_fields, locate_rows

_MAX_PEER_COUNT = 6
MAX_TRIAL_COUNT = 8


@dataclass(frozen=True, eq=False)
class LabelledExample:
    """One example page with its labelled values."""

    name: str
    matcher: FuzzyMatcher
    values: ExampleValues | None
    is_synthetic: bool = False


def train_templates(examples: Sequence[LabelledExample]) -> list[FormTemplate]:
    """Build templates from `examples`. Those without values only help to identify static text."""
    templates, sparse_templates = build_templates(examples)
    return templates + _select_alignment_mode(sparse_templates)


def build_templates(
    examples: Sequence[LabelledExample],
) -> tuple[list[FormTemplate], list[FormTemplate]]:
    """Return the templates that have enough labels for a printed form, and the others."""
    labelled_examples = [example for example in examples if example.values is not None]
    pool = (
        labelled_examples
        + [example for example in examples if example.values is None][:_MAX_PEER_COUNT]
    )
    peers_by_example = {
        example: _align_nearest_peers(example, pool) for example in labelled_examples
    }
    template_by_example = {
        example: _build_template(example, peers_by_example.get(example, {})) for example in pool
    }
    column_keys = {
        key for template in template_by_example.values() for key in template.choice_columns
    }
    if column_keys:
        template_by_example = {
            example: _remove_columns(template, column_keys)
            for example, template in template_by_example.items()
        }
    templates: list[FormTemplate] = []
    sparse_templates: list[FormTemplate] = []
    for example in labelled_examples:
        aligned_peers = [
            (template_by_example[peer], alignment)
            for peer, alignment in peers_by_example[example].items()
        ]
        labels = _find_shared_labels(template_by_example[example], aligned_peers)
        if labels:
            # A real card may share a synthetic specimen's title and labels but must not match it.
            template = replace(
                template_by_example[example],
                labels=labels,
                min_label_ratio=0.8 if example.is_synthetic else 0.5,
            )
        else:
            confident_tokens = tuple(
                token
                for token in template_by_example[example].non_value_tokens
                if token.confidence > 0.8
            )
            template = replace(
                template_by_example[example], labels=confident_tokens, min_label_ratio=0.5
            )
        has_enough_labels = (
            len(labels) >= MIN_DISTINCTIVE_LABELS and len({token.line for token in labels}) > 3
        )
        (templates if has_enough_labels else sparse_templates).append(template)
    # Among many free-form cards, a few share enough typed text to resemble a printed form.
    sparse_keys = {label.key for template in sparse_templates for label in template.labels}
    for template in list(templates) if len(sparse_templates) > len(templates) else ():
        labels = tuple(label for label in template.labels if label.key in sparse_keys)
        if len(template.labels) < 3 * min(len(labels), MIN_DISTINCTIVE_LABELS):
            templates.remove(template)
            sparse_templates.append(replace(template, labels=labels[: MIN_DISTINCTIVE_LABELS - 1]))
    return templates, sparse_templates


def _align_nearest_peers(
    example: LabelledExample, pool: Sequence[LabelledExample]
) -> dict[LabelledExample, Alignment]:
    """Return the examples in `pool` most similar to `example`, each with its alignment to it."""
    tokenized_page = example.matcher.tokenized_page
    peers = [peer for peer in pool if peer is not example]
    peers.sort(key=lambda peer: -compute_word_overlap(peer.matcher.tokenized_page, tokenized_page))
    return {
        peer: align_by_labels(peer.matcher.tokenized_page.tokens, tokenized_page)
        for peer in peers[:_MAX_PEER_COUNT]
    }


def _build_template(
    example: LabelledExample, peers: dict[LabelledExample, Alignment]
) -> FormTemplate:
    tokenized_page, values = example.matcher.tokenized_page, example.values or ExampleValues()
    tables = {name: locate_rows(example.matcher, rows) for name, rows in values.tables.items()}
    cell_tokens = {
        token for rows in tables.values() for row in rows for span in row.values() for token in span
    }
    labelled_peers = [
        (
            peer.matcher,
            peer.values,
            alignment
            if len(alignment.position_matches) > 4
            else align_by_edges(peer.matcher.tokenized_page, tokenized_page),
        )
        for peer, alignment in peers.items()
        if peer.values
    ]
    choices = locate_choices(
        tokenized_page,
        values,
        [
            (matcher.tokenized_page, labels, alignment)
            for matcher, labels, alignment in labelled_peers
        ],
    )
    typed_values = ExampleValues(
        {name: text for name, text in values.fields.items() if name not in choices}
    )
    used_tokens = cell_tokens | get_option_tokens(tokenized_page)
    fields = locate_fields(example.matcher, typed_values, labelled_peers, used_tokens)
    choice_columns = {
        (table, name): column
        for table, rows in values.tables.items()
        for name, column in locate_choice_columns(tokenized_page, rows, tables[table]).items()
    }
    return FormTemplate(
        example.name,
        tokenized_page,
        values,
        fields,
        tables,
        choices=choices,
        choice_columns=choice_columns,
    )


def _remove_columns(template: FormTemplate, keys: set[tuple[str, str]]) -> FormTemplate:
    def filter_tables[T](tables: dict[str, list[dict[str, T]]]) -> dict[str, list[dict[str, T]]]:
        return {
            table: [{name: row[name] for name in row if (table, name) not in keys} for row in rows]
            for table, rows in tables.items()
        }

    values = replace(template.values, tables=filter_tables(template.values.tables))
    return replace(template, values=values, tables=filter_tables(template.tables))


def _find_shared_labels(
    template: FormTemplate, peers: Sequence[tuple[FormTemplate, Alignment]]
) -> Span:
    """Return the non-value tokens of `template` that most same-layout `peers` also contain."""
    non_value_tokens = set(template.non_value_tokens) - _find_ditto_tokens(template)
    shared_token_sets = []
    for peer, alignment in peers:
        words = {alignment.matches.get(token) for token in peer.non_value_tokens} & non_value_tokens
        has_enough_overlap = len(words) >= max(
            2, 0.2 * min(len(non_value_tokens), len(peer.non_value_tokens))
        )
        if has_enough_overlap and _has_matching_field_positions(template, peer, alignment):
            shared_token_sets.append(words)
    max_overlap = max(map(len, shared_token_sets), default=0)
    shared_token_sets = [words for words in shared_token_sets if len(words) >= 0.6 * max_overlap]
    votes = Counter(token for words in shared_token_sets for token in words)
    min_vote_count = len(shared_token_sets) // 2 + 1
    # On a printed form, a label is often misread or overtyped in half of the examples.
    if sum(count >= min_vote_count for count in votes.values()) >= MIN_DISTINCTIVE_LABELS:
        min_vote_count = min(min_vote_count, 2)
    return tuple(token for token in template.non_value_tokens if votes[token] >= min_vote_count)


def _find_ditto_tokens(template: FormTemplate) -> set[Token]:
    """Return the tokens in cells that have a ditto mark, which OCR often reads as "11" or "n"."""
    padding = 0.3 * template.tokenized_page.text_height
    cell_rects = []
    for table, rows in template.tables.items():
        for spans, texts in zip(rows, template.values.tables[table], strict=True):
            for name in (name for name, text in texts.items() if is_ditto(text)):
                column_tokens = [token for row in rows for token in row.get(name, ())]
                row_tokens = [token for span in spans.values() for token in span]
                if column_tokens and row_tokens:
                    row_rect = get_span_rect(row_tokens)
                    cell_rects.append(
                        get_span_rect(column_tokens)._replace(
                            top=row_rect.top - padding, bottom=row_rect.bottom
                        )
                    )
    return {
        token
        for token in template.non_value_tokens
        if len(token.key) < 3
        and any(rect.contains_point(token.rect.x, token.rect.y) for rect in cell_rects)
    }


def _has_matching_field_positions(
    template: FormTemplate, peer: FormTemplate, alignment: Alignment
) -> bool:
    names = sorted(template.fields.keys() & peer.fields.keys())
    projected_rects = alignment.project_rects([get_span_rect(peer.fields[name]) for name in names])
    near_count = sum(
        rect.get_horizontal_gap(projected_rect) / 6 + rect.get_vertical_gap(projected_rect)
        < template.tokenized_page.text_height
        for rect, projected_rect in zip(
            (get_span_rect(template.fields[name]) for name in names), projected_rects, strict=True
        )
    )
    return near_count >= 0.6 * len(names)


def _select_alignment_mode(templates: list[FormTemplate]) -> list[FormTemplate]:
    """Return `templates` as label-aligned or free-form, whichever cross-validates better.

    A few recurring words can be either labels or frequently typed text.
    """
    free_form_templates = [
        replace(template, is_free_form=True, min_label_ratio=0.7) for template in templates
    ]
    if all(len(template.labels) < 2 for template in templates):
        return free_form_templates
    (free_form_hits, trial_count), (label_aligned_hits, _) = (
        _cross_validate(free_form_templates),
        _cross_validate(templates),
    )
    has_label_flags = [
        bool(template.find_label(span))
        for template in templates
        for span in template.labelled_spans.values()
    ]
    # With few trials, break near-ties by whether most values have an adjacent label.
    margin = 0.2 if 2 * sum(has_label_flags) > len(has_label_flags) else -0.2
    hit_threshold = max(label_aligned_hits + margin * trial_count, 0.25 * trial_count)
    return free_form_templates if free_form_hits > hit_threshold else templates


def _cross_validate(templates: Sequence[FormTemplate]) -> tuple[int, int]:
    """Return the hit count and the value count of leave-one-out extraction on `templates`."""
    trial_templates = templates[:MAX_TRIAL_COUNT]
    return (
        sum(
            outcome.is_correct and bool(outcome.reading.text)
            for template in trial_templates
            for outcome in run_trial(template, templates)
        ),
        sum(len(template.fields) + len(template.tables) for template in trial_templates),
    )


def run_trial(template: FormTemplate, templates: Sequence[FormTemplate]) -> list[Outcome]:
    """Locate the values of `template` using the other `templates`, and compare the tokens."""
    other_templates = [other for other in templates if other.name != template.name]
    if not (assignment := assign_values(template.tokenized_page, other_templates)):
        return []
    outcomes = []
    for name, selection in assignment.fields.items():
        # A value that OCR did not read has no tokens to compare.
        if name in template.fields or not build_match_key(template.values.fields.get(name, "")):
            text = join_token_text(selection.span)
            expected_text = join_token_text(template.fields.get(name, ()))
            is_correct = fuzz.ratio(build_match_key(text), build_match_key(expected_text)) > 95
            reading = Reading(None, name, text, assignment.estimate_risks(name))
            outcomes.append(Outcome(reading, is_correct))
    for name, grid in assignment.tables.items():
        reading = Reading(name, None, str(len(grid.rows)), {"row-count": ROW_COUNT_RISK})
        outcomes.append(Outcome(reading, len(grid.rows) == len(template.tables.get(name, ()))))
    return outcomes
