"""A page of positioned words, with simulated OCR errors."""

import cmath
from dataclasses import dataclass, field
from itertools import pairwise
from random import Random

from pipeline.domain.pages import Page
from pipeline.engines.reading.reading_order import PositionedWord, arrange_words
from tests.card_training.values import generate_sentence

FONT_SIZE = 12
_CHARACTER_WIDTH = 0.58


@dataclass
class Canvas:
    rng: Random
    width: int
    height: int
    # The probability that OCR misreads a word.
    error_rate: float
    # Whether OCR returns each digit of a number as a word.
    is_comb: bool = False
    # Each line is a list of (text, x, y, font size).
    lines: list = field(default_factory=list)

    def draw_text(self, x, y, text, size=FONT_SIZE):
        """Draw `text` on one line, and return the x coordinate after it."""
        self.lines.append([])
        for word in text.split(" "):
            if word:
                self.lines[-1].append((word, x, y, size))
            x += _CHARACTER_WIDTH * size * (len(word) + 1)
        return x

    def draw_paragraph(self, x, y, text, right, line_height=14, wrap_x=None, size=FONT_SIZE):
        """Draw `text`, wrapping at `right` to `wrap_x`. Return the y coordinate after it."""
        for paragraph in text.split("\n"):
            line = ""
            for word in paragraph.split(" "):
                if line.strip() and x + _CHARACTER_WIDTH * size * len(line + word) > right:
                    self.draw_text(x, y, line, size)
                    x, y, line = x if wrap_x is None else wrap_x, y + line_height, ""
                line += word + " "
            self.draw_text(x, y, line, size)
            x, y = x if wrap_x is None else wrap_x, y + line_height
        return y

    def draw_clutter(self):
        """Add specks, stamps and handwritten notes that overlap no other text."""
        rng = self.rng
        for _ in range(int(rng.expovariate(1) * 20 * self.error_rate)):
            text, size = rng.choice(
                [
                    (rng.choice("1111tlm0.-'cx"), rng.uniform(6, 16)),
                    (rng.choice(".,:-·'"), rng.uniform(4, 12)),
                    (rng.choice(["en", "rn", "L0", "m", "zQo"]), rng.uniform(8, 20)),
                    (rng.choice("1il7a"), rng.uniform(6, 16)),
                    (generate_sentence(rng, rng.randint(1, 3)), rng.uniform(10, 24)),
                    (f"{rng.randint(1, 28)} Aug {rng.randint(1900, 1990)}", rng.uniform(10, 18)),
                    (str(rng.randint(1, 9999)), rng.uniform(8, 20)),
                ]
            )
            x, y = rng.uniform(0, self.width - 60), rng.uniform(0, self.height - 20)
            # Stamps and notes gather near the text that they refer to.
            if rng.random() < 0.4 and (line := rng.choice(self.lines)):
                _, x, y, _ = rng.choice(line)
                x, y = x + rng.uniform(-10, 30), y + rng.uniform(14, 28)
            if not any(
                abs(y + size / 2 - word_y - word_size / 2) < (size + word_size) / 2
                and word_x < x + _CHARACTER_WIDTH * size * len(text)
                and x < word_x + _CHARACTER_WIDTH * word_size * len(word)
                for line in self.lines
                for word, word_x, word_y, word_size in line
            ):
                # A negative size marks text that OCR reads badly.
                self.draw_text(x, y, text, size)
                self.lines[-1] = [(*word[:3], -size) for word in self.lines[-1]]

    def build_page(self, max_shift):
        rng, words = self.rng, []
        shift = complex(rng.uniform(-max_shift, max_shift), rng.uniform(-max_shift, max_shift))
        rotation = cmath.rect(rng.gauss(1, max_shift / 600), rng.gauss(0, self.error_rate / 15))
        for line in self.lines:
            height_factor = rng.lognormvariate(0, self.error_rate)
            for text, x, y, signed_size in line:
                size = abs(signed_size)
                error_rate = 0.6 if signed_size < 0 else self.error_rate
                read_text, confidence = _simulate_ocr(rng, text, error_rate)
                start = complex(x, y + size / 2) * rotation + shift
                right = start.real + _CHARACTER_WIDTH * size * len(text)
                half_height = min(height_factor, 1.2) * size / 2
                top, bottom = start.imag - half_height, start.imag + half_height
                word = PositionedWord(read_text, start.real, top, right, bottom, confidence)
                is_joined = words and x > line[0][1] and rng.random() < self.error_rate / 4
                if is_joined and 0 < word.left - words[-1].right < size:
                    words[-1] = words[-1]._replace(text=words[-1].text + read_text, right=right)
                elif read_text and 0 < start.real < self.width - 5 and 0 < top < self.height - 5:
                    words += self._split_word(word)
        return Page(
            1, self.width, self.height, arrange_words(words, self.width, self.height), "text"
        )

    def _split_word(self, word):
        """Return `word` whole, with a spurious space, or as the separate digits of a comb."""
        text, offsets = word.text, []
        if self.is_comb and text.isdigit():
            offsets = range(1, len(text))
        elif len(text) > 3 and self.rng.random() < self.error_rate / 4:
            offsets = [self.rng.randrange(1, len(text))]
        pitch = (word.right - word.left) / len(text)
        return [
            word._replace(
                text=text[start:end], left=word.left + pitch * start, right=word.left + pitch * end
            )
            for start, end in pairwise([0, *offsets, len(text)])
        ]


def _simulate_ocr(rng, text, error_rate):
    """Return the text and confidence that OCR gives for the word `text`."""
    if text[-1] in ".," and rng.random() < 2 * error_rate:
        text = text[:-1] + rng.choice(["", "", ".", ","])
    if not text or rng.random() >= error_rate:
        return text, 1 - min(rng.expovariate(1) * error_rate / 3, 0.4)
    index = rng.randrange(len(text))
    replacements = "0158lo" if text[index].isdigit() else "eilnrcamu1"
    return text[:index] + rng.choice(replacements) + text[index + 1 :], rng.uniform(0.4, 0.97)
