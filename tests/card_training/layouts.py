"""Generate random card types: boxed forms, forms with inline labels and unlabelled cards."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count, pairwise
from random import Random

from tests.card_training.canvas import Canvas
from tests.card_training.values import build_value_sampler, generate_name, generate_sentence

_SEPARATORS = (
    *(", ", ", ", ", ", ", ", ". ", ". ", " ", "   ", " - ", ": ", "; ", " / ", " ("),
    *("\n", "\n", ",\n", "\n" + 22 * " "),
)


@dataclass
class Slot:
    # None if the value is on the card but is not a field of the type.
    name: str | None
    generate_value: Callable
    blank_probability: float
    # Typed text before the value. The first is the most frequent.
    separators: list[str]


class CardType:
    """A random type. `irregularity` scales the differences between its cards."""

    def __init__(self, seed):
        self.rng = rng = Random(seed)
        self.irregularity = rng.choice([0, 0.03, 0.08, 0.15, 0.15, 0.25, 0.35])
        self.error_rate = rng.choice([0, 0.02, 0.05, 0.1, 0.15])
        self.field_probability = rng.choice([0.45, 0.7, 1])
        self.slots, self._field_numbers = [], count()
        self.width, self.height = 520, rng.choice([380, 420, 460])
        self.build_layout()
        self.comb_probability = rng.choice([0] * 6 + [0.3, 0.8])

    def build_block(self, is_long, max_slot_count=1):
        """Return the slots of one box or paragraph."""
        rng, slots = self.rng, []
        has_only_fields = rng.random() < 0.3
        for index in range(rng.randint(1, max_slot_count)):
            is_field = (
                has_only_fields or rng.random() < self.field_probability or not self.slots + slots
            )
            slots.append(
                Slot(
                    f"field{next(self._field_numbers)}" if is_field else None,
                    build_value_sampler(rng, is_long and index == 0, self.irregularity / 2),
                    rng.choice(
                        [0, 0, 0, 0, 0, 0, 0.01, 0.1, 0.35] if is_field else [0, 0.1, 0.3, 0.6]
                    ),
                    rng.sample(_SEPARATORS, 3),
                )
            )
        self.slots += slots
        return slots

    def generate_block_text(self, rng, block, values, remark_probability=0.0):
        """Return the text of `block`, and add its fields to `values`. A remark is in no field."""
        text = ""
        for slot in block:
            value = "" if rng.random() < slot.blank_probability else slot.generate_value(rng)
            if slot.name:
                values[slot.name] = " ".join(value.split())
            if value and text:
                is_varied = rng.random() < 2 * self.irregularity
                separator = rng.choice(slot.separators) if is_varied else slot.separators[0]
                text += separator + value + ")" * (separator == " (")
            else:
                text += value
            if value and rng.random() < remark_probability:
                remark = build_value_sampler(rng)(rng)
                text += rng.choice([", {}", ", {}", ". {}", " [{}]", "   {}"]).format(remark)
        return text
        return text

    def generate_values(self, rng):
        values = {}
        self.generate_block_text(rng, self.slots, values)
        return values

    def generate_card(self, rng):
        """Return a page and the values of its fields."""
        is_comb = rng.random() < self.comb_probability
        canvas, values = Canvas(rng, self.width, self.height, self.error_rate, is_comb), {}
        self.draw_card(rng, canvas, values)
        canvas.draw_clutter()
        return canvas.build_page(2 + 40 * self.irregularity), values

    def generate_label(self, max_word_count):
        return generate_sentence(self.rng, self.rng.randint(1, max_word_count), 0)


class BoxedForm(CardType):
    """Rows of boxes, each with its label above or below the value."""

    def build_layout(self):
        rng, self.boxes, self.width = self.rng, [], 620
        self.title = generate_sentence(rng, rng.choice([3, 5, 8, 30]))
        self.is_label_below, y = rng.random() < 0.15, 75
        is_numbered = rng.random() < 0.4
        for _ in range(rng.randint(2, 5)):
            edges = [20, *rng.choice([[], [310], [400], [200], [210, 400], [150, 300, 450]]), 600]
            line_count = rng.choice([1, 1, 2, 2, 3, 4])
            for left, right in pairwise(edges):
                is_long = (right - left) * line_count > 380 and rng.random() < 0.8
                label = f"{len(self.boxes) + 1}. " * is_numbered
                label += self.generate_label((right - left) // 60)
                block = self.build_block(
                    is_long, rng.choice([1, 1, 1, 2, 3]) if right - left > 250 else 1
                )
                self.boxes.append((left, right, y, line_count, label, block))
            y += 14 * line_count + rng.randint(24, 36)
        self.footer, self.height = (y + 10, generate_sentence(rng, rng.randint(2, 14))), y + 70

    def draw_card(self, rng, canvas, values):
        canvas.draw_paragraph(60, 20, self.title, 580, 12, size=10)
        canvas.draw_paragraph(20, self.footer[0], self.footer[1], 600, 11, size=9)
        spread = min(1, 0.1 + 8 * self.irregularity)
        dy, indent = rng.uniform(-5, 6) * spread, rng.choice([0, 0, 10, 30, 70]) * spread
        size = rng.choice([12, 12, 12, 10, 14]) if self.irregularity else 12
        for left, right, y, line_count, label, block in self.boxes:
            label_y = y + 14 * line_count + 8 if self.is_label_below else y
            canvas.draw_text(left + 3, label_y, label, 9)
            for _ in range(20):
                text = self.generate_block_text(rng, block, values)
                length = sum(map(len, text.split("\n"))) + text.count("\n") * (right - left) / 14
                if 0.58 * size * length < 0.9 * (right - left - 10) * line_count:
                    break
            last_name = block[-1].name
            if line_count > 1 and values.get(last_name) and rng.random() < self.irregularity:
                extra_line = rng.choice(["{}", "({})"]).format(
                    generate_sentence(rng, rng.randint(1, 2))
                )
                text, values[last_name] = (
                    f"{text}\n{extra_line}",
                    f"{values[last_name]} {extra_line}",
                )
            free_width = max(right - left - 0.58 * size * len(text) - 20, 10)
            x = left + 8 + min(indent + rng.uniform(0, 25) * spread, free_width)
            top = y + (2 if self.is_label_below else 16) + dy + rng.gauss(0, 1.5) * spread
            if line_count > 1 and free_width > 10 and "\n" not in text:
                top += rng.choice([0, 0, 7, 14]) * spread
            if rng.random() < self.irregularity / 2 and not self.is_label_below:
                label_end = left + 12 + 5.3 * len(label)
                if right - label_end > 90 and len(text) > 20:
                    canvas.draw_paragraph(label_end, y, text, right, size + 2, x, size)
                    continue
            canvas.draw_paragraph(x, top, text, right - rng.uniform(0, 30), size + 2, size=size)


class InlineForm(CardType):
    """Lines of labels, each followed by its value. The labels are printed, or typed as needed."""

    def build_layout(self):
        rng, self.rows = self.rng, []
        self.title = generate_sentence(rng, rng.randint(2, 8))
        self.is_typed, self.pitch = rng.random() < 0.3, rng.choice([16, 20, 26, 32])
        self.value_x, suffix = rng.choice([0, 0, 150]), rng.choice([":", ":", "", "."])
        self.label_size = 12 if self.is_typed else rng.choice([9, 10, 12])
        for _ in range(rng.randint(3, 7)):
            lefts = rng.choice([[20], [20], [20], [20, 280], [20, 330], [20, 200, 360]])
            is_long = len(lefts) == 1 and rng.random() < 0.6
            cells = [
                (
                    left,
                    self.generate_label(2 if len(lefts) < 3 else 1) + suffix,
                    self.build_block(is_long, rng.choice([1, 1, 2]) if len(lefts) == 1 else 1),
                )
                for left in lefts
            ]
            self.rows.append((cells, rng.randint(2, 3) if is_long else 1))
        self.height = 110 + self.pitch * sum(line_count for _, line_count in self.rows)

    def draw_card(self, rng, canvas, values):
        canvas.draw_text(90, 15, self.title, 13)
        spread, y = min(1, 0.1 + 8 * self.irregularity), 55
        dy = 0 if self.is_typed else rng.uniform(-0.25, 0.15) * min(self.pitch, 24) * spread
        for cells, line_count in self.rows:
            bottom = y + self.pitch
            rights = [*(left - 10 for left, _, _ in cells[1:]), 510]
            for (left, label, block), right in zip(cells, rights, strict=True):
                x = canvas.draw_text(left, y, label, self.label_size) + rng.uniform(0, 30) * spread
                x = max(x, self.value_x)
                for _ in range(20):
                    text = self.generate_block_text(rng, block, values)
                    text = text if text.count("\n") < line_count else text.replace("\n", ", ")
                    if 7.5 * len(text) + 150 * text.count("\n") < (right - x) * line_count:
                        break
                line_height = rng.choice([14, self.pitch])
                end = canvas.draw_paragraph(
                    x, y + dy, text, right, line_height, rng.choice([x, x, left + 10])
                )
                bottom = max(bottom, end + self.pitch - line_height)
            y = bottom if self.is_typed else y + self.pitch * line_count


class UnlabelledCard(CardType):
    """Paragraphs of values with no labels, in the styles of up to three typists."""

    def build_layout(self):
        rng = self.rng
        self.corners = [
            (x, y, self.build_block(False), rng.choice([12, 12, 12, 18]))
            for x, y in [(390, 22), (12, 8), (400, self.height - 35), (30, self.height - 35)]
            if rng.random() < 0.4
        ]
        self.paragraphs = [
            (
                self.build_block(rng.random() < 0.4, rng.choice([1, 1, 1, 2, 3, 4])),
                rng.choice([0, 0, 0, 20, 20, 150]),
                rng.choice([0, 0, 0, 1, 1, 2]),
                rng.choice(["", "", "", generate_name(rng) + ": ", "["]),
                rng.choice(["", "", ".", ".", ","]),
            )
            for _ in range(rng.randint(2, 6))
        ]
        style_count = rng.randint(1, 4) if self.irregularity > 0.05 else 1
        self.styles = [self._build_style(index) for index in range(style_count)]
        self.style_weights = [rng.choice([1, 3, 6]), *[1] * (style_count - 1)]

    def _build_style(self, index):
        rng, paragraphs = self.rng, list(self.paragraphs)
        for _ in range(rng.choice([0, 1, 1, 2]) if index else 0):
            position = rng.randrange(len(paragraphs))
            if rng.random() < 0.5:
                paragraphs.insert(position, paragraphs.pop(rng.randrange(len(paragraphs))))
            else:
                block = self.build_block(rng.random() < 0.5, 2)
                for slot in block:
                    slot.name = None
                paragraphs.insert(position, (block, 0, rng.choice([0, 1]), "", ""))
        margins = rng.randint(25, 110), rng.randint(25, 95)
        return margins, rng.choice([14, 14, 14, 18, 24]), rng.choice([0, 0, 20, -20]), paragraphs

    def draw_card(self, rng, canvas, values):
        spread = min(1, 0.1 + 6 * self.irregularity)
        for x, y, block, size in self.corners:
            text = self.generate_block_text(rng, block, values)
            x, y = x + rng.uniform(0, 25) * spread, y + rng.uniform(-5, 8) * spread
            canvas.draw_paragraph(x, y, text, 510, size + 2, size=size)
        (left, y), line_height, hanging_indent, paragraphs = rng.choices(
            self.styles, self.style_weights
        )[0]
        left, y = left + rng.uniform(-10, 20) * spread, y + rng.uniform(0, 22) * spread
        has_right_corner = any(x > 300 and top < 100 for x, top, _, _ in self.corners)
        for block, indent, blank_line_count, prefix, suffix in paragraphs:
            if rng.random() < self.irregularity / 2:
                note = build_value_sampler(rng, rng.random() < 0.3)(rng).split("\n")[0][:40]
                y = canvas.draw_paragraph(left + rng.choice([0, 20]), y, note, 380, line_height)
            if not (text := self.generate_block_text(rng, block, values, self.irregularity / 6)):
                y += line_height * (rng.random() < 0.3)
                continue
            if rng.random() < 2 * self.irregularity:
                indent, blank_line_count = rng.choice([0, 20, 40]), rng.choice([0, 0, 1, 2])
            text = prefix + text + suffix * (rng.random() > self.irregularity)
            right = 380 if has_right_corner and y < 70 else rng.uniform(420, 510)
            x, text = left + indent, text + "]" * (prefix == "[")
            y = canvas.draw_paragraph(x, y, text, right, line_height, x + hanging_indent)
            y += 12 * blank_line_count


def generate_card_type(seed):
    return (UnlabelledCard, BoxedForm, UnlabelledCard, InlineForm, UnlabelledCard)[seed % 5](seed)
