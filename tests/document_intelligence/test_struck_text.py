from pipeline.document_intelligence.page_mapper import map_page
from pipeline.domain.pages import Box, Page, Word


def test_service_does_not_restore_struck_words():
    local_page = Page(1, 100, 100, struck=(Word("480", Box(0.1, 0.1, 0.3, 0.2), 0.9, 0),))
    words = [
        {"content": text, "confidence": 1, "polygon": [x, 10, x + 20, 10, x + 20, 20, x, 20]}
        for text, x in (("480", 10), ("455", 40))
    ]
    assert map_page(local_page, {"width": 100, "height": 100, "words": words}).text == "455"
