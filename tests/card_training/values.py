"""Random value distributions for generated card types. Each factory returns a sampler."""

import calendar
import string

_FUNCTION_WORDS = ("of", "the", "and", "in", "for", "von", "de", "und", "a", "with")
_PLACEHOLDERS = ("N/A", "None", "unknown", "see over", "Not stated", "as before")
_DATE_FORMATS = (
    "{d}.{m}.{y}", "{d}.{m}.{s}", "{d}/{m}/{s}", "{m}-{d}-{s}", "{d}. {month} {y}", "{month} {y}",
    "{month} {d}, {y}", "{d} {short}. {y}", "{y}-{m:02}-{d:02}", "{d}. {short}. {s}",
)  # fmt: skip


def generate_word(rng):
    return "".join(
        rng.choice("bcdfghklmnprstvw") + rng.choice("aeiou") + rng.choice(["", "", "n", "r", "s"])
        for _ in range(rng.choice([1, 2, 2, 3]))
    )


def generate_name(rng):
    return generate_word(rng).title() + rng.choice(["a", "er", "son", ""])


def generate_sentence(rng, word_count, capital_ratio=0.15):
    words = [
        rng.choice(_FUNCTION_WORDS)
        if 0 < index < word_count - 1 and rng.random() < 0.3
        else generate_name(rng)
        if index == 0 or rng.random() < capital_ratio
        else generate_word(rng)
        for index in range(word_count)
    ]
    if word_count > 2 and rng.random() < 0.1:
        words[rng.randrange(1, word_count)] = str(int(10 ** rng.uniform(0, 3.3)))
    return " ".join(words)


def _choose_variants(rng, options, max_count=3):
    """Return a sampler over a few of `options`, of which the first is the most frequent."""
    variants = rng.sample(options, rng.randint(1, max_count))
    weights = [rng.choice([1, 3, 8]), *[1] * (len(variants) - 1)]
    return lambda rng: rng.choices(variants, weights)[0]


def build_vocabulary_sampler(rng):
    """Values from a closed list with Zipf frequencies, such as places or occupations."""
    values = [
        rng.choice([" ", " ", "-", ", ", " / "]).join(
            generate_name(rng) for _ in range(rng.choice([1, 1, 1, 1, 2, 2, 3]))
        )
        for _ in range(rng.choice([2, 5, 12, 40, 150]))
    ]
    weights = [1 / rank for rank in range(1, len(values) + 1)]
    return lambda rng: rng.choices(values, weights)[0]


def build_person_sampler(rng):
    choose_format = _choose_variants(
        rng,
        ["{a} {b}", "{b}, {a}", "{i}. {b}", "{a} {i}. {b}", "{u}, {a}", "{u} ({a})", "{b} {a} {c}",
         "{b}, {i}.", "Dr. {a} {b}", "{b}", "{b}, {a} {c}", "{b} {a}, Dr.", "{b}-{c} {i}."],
        5,
    )  # fmt: skip

    def generate_person(rng):
        first, last, other = (generate_name(rng) for _ in range(3))
        return choose_format(rng).format(a=first, b=last, c=other, i=other[0], u=last.upper())

    return generate_person


def build_organization_sampler(rng):
    suffixes = ["", "", "", " Ltd.", ", Inc.", " & Co.", " S.A.", f", {generate_name(rng)}"]

    def generate_organization(rng):
        name = generate_sentence(rng, rng.choice([1, 2, 2, 3, 3, 4, 6, 9]), 0.8)
        if rng.random() < 0.15:
            name = f"{generate_name(rng).upper()}, {name}"
        return name + rng.choice(suffixes)

    return generate_organization


def build_date_sampler(rng):
    choose_format = _choose_variants(rng, _DATE_FORMATS, 5)
    first_year, year_count = rng.randint(1850, 1980), rng.choice([3, 15, 60])

    def generate_date(rng):
        month, year = rng.randint(1, 12), first_year + rng.randrange(year_count)
        return choose_format(rng).format(
            d=rng.randint(1, 28),
            m=month,
            y=year,
            s=f"{year % 100:02}",
            month=calendar.month_name[month],
            short=calendar.month_abbr[month],
        )

    return generate_date


def build_year_sampler(rng):
    first_year = rng.randint(1700, 1950)
    return lambda rng: str(first_year + rng.randrange(60))


def build_number_sampler(rng):
    min_exponent = rng.randint(0, 4)
    max_exponent = min_exponent + rng.choice([1, 1, 2, 3])
    choose_format = _choose_variants(
        rng, ["{}", "{}", "{}", "{}", "{}", "#{}", "{} p.", "{} cm", "{}.-", "No. {}", "ca. {} m"]
    )
    return lambda rng: choose_format(rng).format(int(10 ** rng.uniform(min_exponent, max_exponent)))


def build_code_sampler(rng):
    def generate_mask():
        parts = [
            rng.choice(["9", "99", "999", "9999", "A", "a", "AA", generate_word(rng)[:3].upper()])
            for _ in range(rng.randint(1, 3))
        ]
        separators = rng.sample([".", ". ", "/", "-", " ", ""], 2)
        return "".join(part + rng.choice(separators) for part in parts) + "*"

    choose_mask = _choose_variants(rng, [generate_mask() for _ in range(3)])
    alphabets = {"9": string.digits, "A": string.ascii_uppercase, "a": string.ascii_lowercase}

    def generate_code(rng):
        prefix = "".join(rng.choice(alphabets.get(char, char)) for char in choose_mask(rng)[:-1])
        return prefix + str(int(10 ** rng.uniform(0.5, 4)))

    return generate_code


def build_text_sampler(rng):
    mean_length, capital_ratio = rng.choice([2, 3, 5, 8, 14]), rng.choice([0.05, 0.2, 0.7])
    prefix = rng.choice(["", "", "", generate_sentence(rng, rng.randint(1, 3)) + " "])
    clause_probability, generate_date = rng.choice([0, 0.15, 0.4]), build_date_sampler(rng)

    def generate_text(rng):
        word_count = min(1 + int(rng.gammavariate(2, mean_length / 2)), 28)
        text = prefix * (rng.random() < 0.85) + generate_sentence(rng, word_count, capital_ratio)
        for _ in range(2):
            if rng.random() < clause_probability:
                clause = rng.choice([generate_sentence(rng, rng.randint(1, 4)), generate_date(rng)])
                text += rng.choice([", {}", ", {}", ". {}", ": {}", " ({})"]).format(clause)
        return text

    return generate_text


def build_address_sampler(rng):
    generate_town = build_vocabulary_sampler(rng)

    def generate_address(rng):
        lines = [generate_sentence(rng, rng.randint(1, 3), 1)] * (rng.random() < 0.3)
        lines.append(f"{rng.randint(1, 999)} {generate_name(rng)} {rng.choice(['Road', 'St.'])}")
        lines += [f"Suite {rng.randint(1, 900)}"] * (rng.random() < 0.2)
        lines.append(generate_town(rng) + f" {rng.randint(1000, 99999)}" * (rng.random() < 0.6))
        return rng.choice(["\n", "\n", ", "]).join(lines)

    return generate_address


SHORT_VALUE_FACTORIES = (
    *(build_vocabulary_sampler, build_person_sampler, build_date_sampler) * 2,
    build_year_sampler,
    build_number_sampler,
    build_code_sampler,
    build_organization_sampler,
)
LONG_VALUE_FACTORIES = (
    build_organization_sampler,
    *[build_text_sampler] * 3,
    build_address_sampler,
)


def build_value_sampler(rng, is_long=False, irregularity=0.0):
    """Return a sampler. `irregularity` is the probability of a value in an unusual form."""
    factory = rng.choice(LONG_VALUE_FACTORIES if is_long else SHORT_VALUE_FACTORIES)
    generate_value, qualifier_probability = factory(rng), 0
    if factory in (build_person_sampler, build_organization_sampler, build_text_sampler):
        qualifier_probability = rng.choice([0, 1, 3]) * irregularity
    elif factory in (build_code_sampler, build_year_sampler):
        irregularity /= 4

    def generate_varied_value(rng):
        value = generate_value(rng)
        if rng.random() < qualifier_probability:
            value += rng.choice([", Dr.", ", Ltd.", f", {generate_name(rng)}"])
        if rng.random() >= irregularity:
            return value
        return rng.choice(
            [
                value.upper(),
                value.upper(),
                rng.choice(_PLACEHOLDERS),
                rng.choice(_PLACEHOLDERS),
                f"{value}\n{generate_sentence(rng, rng.randint(1, 3))}",
                f"{generate_name(rng)[0]}. {value}",
                f"{value} {generate_word(rng)}",
                f"{value} ({generate_name(rng)})",
                f"{value}{rng.choice([', ', ' / ', ' - '])}{generate_value(rng)}",
            ]
        )

    return generate_varied_value
