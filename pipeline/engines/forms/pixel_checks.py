"""Pixel checks on the page thumbnail for undetected text and strikethroughs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from pipeline.engines.forms.choices import get_options
from pipeline.engines.forms.tokens import Rect, Token, TokenizedPage

DarknessMap = NDArray[np.float32]

# Darkness relative to the local background, as a fraction of its brightness.
_FAINT_INK_THRESHOLD = 0.13
_STRONG_INK_THRESHOLD = 0.25


class InkComponent(NamedTuple):
    rect: Rect
    kind: Literal["tick", "dash", "writing"]


@dataclass(frozen=True, eq=False)
class InkAnalyzer:
    """Pixel analysis of one page.

    A page without a thumbnail has a complete text layer and no ink.
    """

    tokenized_page: TokenizedPage

    @cached_property
    def components(self) -> list[InkComponent]:
        """The connected components that are not ruled lines, recognized words or tick boxes."""
        text_height, darkness = self._text_height_pixels, self._darkness.copy()
        for line_kernel_shape, dilation_shape in (
            ((1, 7 * text_height), (3, 1)),
            ((2 * text_height, 1), (1, 3)),
        ):
            # Dilate first so that a slightly skewed ruled line is still detected.
            dilated_darkness = cv2.dilate(darkness, np.ones(dilation_shape, np.uint8))
            ruled_lines = cv2.morphologyEx(
                dilated_darkness, cv2.MORPH_OPEN, np.ones(line_kernel_shape, np.uint8)
            )
            darkness = np.maximum(darkness - ruled_lines, 0)
        options = get_options(self.tokenized_page, include_unlabelled=True)
        for known_rect in (
            *(token.rect for token in self.tokenized_page.tokens),
            *(option.rect for option in options),
        ):
            self._crop_region(
                darkness,
                known_rect.add_padding(
                    0.3 * self.tokenized_page.text_height, 0.1 * self.tokenized_page.text_height
                ),
            )[:] = 0
        ink_mask = (darkness > _FAINT_INK_THRESHOLD).astype(np.uint8)
        closed_mask = cv2.morphologyEx(
            ink_mask, cv2.MORPH_CLOSE, np.ones((1, (text_height // 2) | 1), np.uint8)
        )
        components = []
        for x, y, width, height, area in cv2.connectedComponentsWithStats(closed_mask)[2][
            1:
        ].tolist():
            rect = Rect(
                *(coordinate / darkness.shape[1] for coordinate in (x, y, x + width, y + height))
            )
            is_strong = (
                area >= 0.06 * text_height**2
                and self._crop_region(darkness, rect).max() > _STRONG_INK_THRESHOLD
            )
            if (
                height >= 0.45 * text_height
                and width >= max(0.9 * text_height, 6)
                and area > 0.35 * width * height
            ):
                components.append(InkComponent(rect, "writing"))
            elif height <= 0.3 * text_height and max(2 * height, 3) <= width <= 1.5 * text_height:
                components.append(InkComponent(rect, "dash"))
            elif 1 < width < 1.2 * text_height and 1 < height < 1.2 * text_height and is_strong:
                components.append(InkComponent(rect, "tick"))
        return components

    def find_components_in(self, area: Rect) -> list[InkComponent]:
        return [
            component
            for component in self.components
            if area.contains_point(component.rect.x, component.rect.y)
        ]

    def has_struck_word(self, tokens: Sequence[Token]) -> bool:
        return any(
            self.tokenized_page.box_to_rect(word.box).contains_point(token.rect.x, token.rect.y)
            for word in self.tokenized_page.page.struck
            for token in tokens
        )

    def is_struck_out(self, tokens: Sequence[Token]) -> bool:
        """Return whether a stroke crosses one of `tokens`, or half of the gaps between them."""
        if self.has_struck_word(tokens):
            return True
        text_height = self.tokenized_page.text_height
        gaps = [
            Rect(left_rect.right, left_rect.y, right_rect.left, right_rect.y).add_padding(
                -0.2 * text_height, 0.2 * text_height
            )
            for left_rect, right_rect in pairwise(sorted(token.rect for token in tokens))
            if right_rect.left - left_rect.right > text_height
            and abs(right_rect.y - left_rect.y) < 0.3 * text_height
        ]
        patches = [patch for gap in gaps if (patch := self._crop_region(self._darkness, gap)).size]
        crossed_count = sum(
            (patch.max(axis=0) > _STRONG_INK_THRESHOLD).mean() > 0.9 for patch in patches
        )
        return bool(crossed_count and 2 * crossed_count >= len(patches))

    @cached_property
    def _darkness(self) -> DarknessMap:
        jpeg = np.frombuffer(self.tokenized_page.page.thumbnail, np.uint8)
        grayscale = cv2.imdecode(jpeg, cv2.IMREAD_GRAYSCALE) if jpeg.size else None
        if grayscale is None:
            return np.zeros((1, 1), np.float32)
        kernel_size = max(3, round(self.tokenized_page.text_height * grayscale.shape[1])) | 1
        background = cv2.morphologyEx(
            grayscale, cv2.MORPH_CLOSE, np.ones((kernel_size, kernel_size), np.uint8)
        )
        return np.asarray(1 - grayscale / np.maximum(background, 1), np.float32)

    @property
    def _text_height_pixels(self) -> int:
        return max(3, round(self.tokenized_page.text_height * int(self._darkness.shape[1])))

    @staticmethod
    def _crop_region(darkness: DarknessMap, rect: Rect) -> DarknessMap:
        left, top, right, bottom = (
            max(0, int(coordinate * darkness.shape[1])) for coordinate in rect
        )
        return darkness[top : bottom + 1, left : right + 1]
