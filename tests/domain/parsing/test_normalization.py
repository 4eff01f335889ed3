import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.domain.pages import Box, Page, Word, deserialize_page, serialize_page
from pipeline.domain.parsing.normalization import split_folded_words


@pytest.mark.parametrize(
    ("first_spelling", "second_spelling"),
    [
        ("Müller-STRASSE", "muller straße"),
        ("Ørsted Łódź", "orsted lodz"),
        ("أَحْمَد", "احمد"),
        ("فاطمة مصطفى", "فاطمه مصطفي"),
        ("محـــمد ١٩٤٨", "محمد 1948"),
    ],
)
def test_spelling_variants_fold_to_equal_words(first_spelling, second_spelling):
    assert split_folded_words(first_spelling) == split_folded_words(second_spelling) != []


fraction_strategy = st.integers(0, 10_000).map(lambda count: count / 10_000)
box_strategy = st.builds(
    Box, fraction_strategy, fraction_strategy, fraction_strategy, fraction_strategy
)
word_strategy = st.builds(Word, st.text(), box_strategy, fraction_strategy, st.integers(0, 99))


@settings(derandomize=True, deadline=None)
@given(st.lists(word_strategy), st.lists(box_strategy), st.binary())
def test_page_serialization_round_trips(page_words, unread_boxes, thumbnail):
    page = Page(
        3,
        595,
        842,
        tuple(page_words),
        "ocr",
        90,
        0.7,
        unread=tuple(unread_boxes),
        thumbnail=thumbnail,
    )

    assert deserialize_page(serialize_page(page)) == page
