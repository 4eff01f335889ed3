"""Generated pages of several kinds, and generated signatures for large inputs."""

import numpy as np

from pipeline.engines.clustering.signatures import LAYOUT_SIZE, SIGNATURE_SIZE
from tests.engines.classification.card_pages import build_card, build_handwritten_card

_GRID_LINES = [(0, y / 10, 1, y / 10) for y in range(2, 9)] + [(0.3, 0.2, 0.3, 0.8)]
# Each kind's text template, or None if it is handwritten, and its ruled lines. The first two are
# forms of one office, with the same layout.
KINDS = {
    "birth": (
        "REGISTER OF BIRTHS\nSurname {0}\nMother's maiden name {1}\nAttending midwife {2}\n"
        "Certified by the district registrar {3}",
        _GRID_LINES,
    ),
    "burial": (
        "REGISTER OF BURIALS\nSurname {0}\nGrave section and row {1}\nOfficiating vicar {2}\n"
        "Entered by the parish sexton {3}",
        _GRID_LINES,
    ),
    "columns": (None, [(x / 10, 0.1, x / 10, 0.9) for x in (2, 5, 6, 8)]),
    "corner": (
        None,
        [(0, 0.3, 1, 0.3), (0.7, 0, 0.7, 0.6), (0.7, 0.6, 1, 0.6), (0, 0.7, 0.4, 0.7)],
    ),
}


def build_page(kind, seed):
    text_template, ruled_lines = KINDS[kind]
    if text_template is None:
        return build_handwritten_card(ruled_lines, f"{kind}{seed}")
    return build_card(text_template, ruled_lines, f"{kind}{seed}")


def generate_signatures(page_count, kind_count, seed=0):
    """Return signatures, and the kind of each: a number, or -1 for a fifth that have none.

    Kind sizes follow Zipf's law. The similarity within a kind is 0.45 to 0.8 in layout and 0 to 0.9
    in text, as on scanned cards, and unrelated layouts have some in common.
    """
    rng = np.random.default_rng(seed)
    weights = 1 / np.arange(1, kind_count + 1)
    kinds = rng.choice(kind_count, page_count, p=weights / weights.sum())
    kinds[rng.random(page_count) < 0.2] = -1
    prototypes = rng.standard_normal((kind_count + 1, SIGNATURE_SIZE), np.float32)
    prototypes[:, :LAYOUT_SIZE] += 0.5 * rng.standard_normal(LAYOUT_SIZE)
    cohesions = rng.uniform((0.45, 0), (0.8, 0.9), (kind_count + 1, 2)).astype(np.float32)
    cohesions[-1] = 0.1
    shares = cohesions.repeat((LAYOUT_SIZE, SIGNATURE_SIZE - LAYOUT_SIZE), 1)
    signatures = np.empty((page_count, SIGNATURE_SIZE), np.int8)
    for signature, kind in zip(signatures, kinds, strict=True):
        noise = rng.standard_normal(SIGNATURE_SIZE, np.float32)
        signature[:] = 20 * (
            np.sqrt(shares[kind]) * prototypes[kind] + np.sqrt(1 - shares[kind]) * noise
        )
    return signatures, kinds
