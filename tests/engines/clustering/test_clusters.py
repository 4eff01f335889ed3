"""Clustering pages without examples."""

import io
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from PIL import Image, ImageDraw

from pipeline.domain.pages import Box, Page, Word
from pipeline.engines.clustering import clusters
from pipeline.engines.clustering.signatures import compute_signature, decode_signatures
from tests.engines.clustering.synthetic import KINDS, build_page, generate_signatures

CAPTION = "Digitised by the county imaging bureau for the public record office"


def add_caption_strip(page):
    """Return `page` with a ruler and a caption drawn over its bottom edge."""
    image, buffer = Image.open(io.BytesIO(page.thumbnail)), io.BytesIO()
    (width, height), draw = image.size, ImageDraw.Draw(image)
    for left in range(0, width, 24):
        draw.rectangle((left, 0.88 * height, left + 11, 0.93 * height), fill=0)
    words = []
    for index, text in enumerate(CAPTION.split()):
        words.append(Word(text, Box(index / 11, 0.94, (index + 0.8) / 11, 0.97), 0.99, 99))
        draw.rectangle((*np.multiply(words[-1].box, (width, height, width, height)),), fill=60)
    image.save(buffer, "JPEG")
    return replace(page, words=(*page.words, *words), thumbnail=buffer.getvalue())


def cluster_pages(pages):
    signatures = decode_signatures([compute_signature(page) for page in pages])
    return sorted(sorted(cluster) for cluster in clusters.find_clusters(signatures))


@pytest.mark.parametrize("transform", [lambda page: page, add_caption_strip])
def test_each_kind_forms_one_cluster(transform):
    pages = [transform(build_page(kind, seed)) for kind in KINDS for seed in range(6)]

    assert cluster_pages(pages) == [[*range(start, start + 6)] for start in range(0, 24, 6)]


def test_caption_strip_alone_forms_no_cluster():
    pages = []
    for index in range(4):
        image, buffer = Image.new("L", (384, 272), 235), io.BytesIO()
        ImageDraw.Draw(image).text((20 + 90 * index, 20 + 50 * index), "note", fill=120)
        image.save(buffer, "JPEG")
        pages.append(add_caption_strip(Page(1, 384, 272, thumbnail=buffer.getvalue())))

    assert cluster_pages(pages) == []


def test_empty_and_undecodable_pages_form_no_cluster():
    pages = [Page(1, 0, 0), Page(1, 10, 10, thumbnail=b"not an image")] * 3

    assert cluster_pages(pages) == cluster_pages([]) == []


def test_large_input_is_clustered_in_blocks():
    signatures, kinds = generate_signatures(1200, 8)
    with patch.object(clusters, "merge_groups", wraps=clusters.merge_groups) as merge_groups:
        groups = clusters.find_clusters(signatures)

    assert max(len(call.args[1]) for call in merge_groups.call_args_list) <= clusters.BLOCK_SIZE
    assert sorted(map(sorted, groups)) == sorted(
        np.flatnonzero(kinds == kind).tolist() for kind in range(8)
    )


def test_selected_examples_cover_variants_and_skip_outliers():
    signatures, kinds = generate_signatures(60, 3)

    assert sorted(kinds[clusters.select_varied_members(signatures, 3)]) == [0, 1, 2]
