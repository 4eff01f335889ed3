"""Random arrangements of the supplier, the buyer and third parties, with and without labels."""

import random
from itertools import zip_longest

from tests.engines.invoices.translations import LANGUAGE_DATA
from tests.training.text_documents import build_text_documents

BRANDS = (
    *("Velmora", "Quillon", "Ashgrove", "Norvik", "Tessaly", "Brightwater", "Calder Finch"),
    *("Oriel Stone", "Lumo", "Halvard & Pike", "Sable Fox", "Ivory Gate", "Marrow Hill", "Zentara"),
    "Mill Road",
)
TRADES = ("Consulting", "Logistics", "Studio", "Supplies", "Tools", "Print", "Media", "Labs")
SHOP_TRADES = ("Cafe", "Pharmacy", "Bakery", "Market", "Restaurant")
PEOPLE = (
    "Anna Varga",
    "Peter Lindqvist",
    "Maria Castell",
    "Ravi Anand",
    "Sophie Maes",
    "Ola Brekke",
)
SLOGANS = ("Built To Last", "Made With Care", "Good taste since 1950", "Simply the best")
SALESPERSON_LABELS = ("Verkäufer", "Vendeur", "Vendedor", "Verkoper")
SUBJECTS = ("Brand Refresh", "Roof Repair", "Spring Campaign", "Garden Design")
ARRANGEMENTS = (
    *("letterhead", "both_labelled", "window", "return_address", "footer", "logo_only"),
    *("side_by_side", "plain", "plain_labelled", "self_billed", "plain_last", "only_buyer"),
    *("plain", "letterhead"),
)
DOCUMENT_COUNT, GROUP_SIZE, WEIGHT = 560, 5, 0.5


def generate_documents():
    for index in range(DOCUMENT_COUNT):
        arrangement = ARRANGEMENTS[index % len(ARRANGEMENTS)]
        letter = _Letter(random.Random(f"letterhead {index}"), arrangement)
        group = f"{arrangement} {index // (GROUP_SIZE * len(ARRANGEMENTS))}"
        documents = build_text_documents(group, letter.build_text(), letter.labels, weight=WEIGHT)
        yield documents[letter.rng.random() < 0.3]
    for index in range(DOCUMENT_COUNT // 4):
        rng = random.Random(f"till {index}")
        text, name = _build_till_receipt(rng)
        group = f"till {index // GROUP_SIZE}"
        yield rng.choice(build_text_documents(group, text, {"supplier_name": name}, "receipt"))


def place_side_by_side(left_lines, right_lines, width=44):
    pairs = zip_longest(left_lines, right_lines, fillvalue="")
    return [f"{left:<{width}}  {right}".rstrip() for left, right in pairs]


class _Letter:
    def __init__(self, rng, arrangement):
        self.rng, self.arrangement, self.signature = rng, arrangement, []
        self.language = LANGUAGE_DATA[rng.choice(("en", "en", *LANGUAGE_DATA))]
        self.brand, buyer_brand, self.third_brand = rng.sample(BRANDS, 3)
        self.people = rng.sample(PEOPLE, 3)
        self.supplier = self._build_name(self.brand, self.people[0], 0.15)
        self.buyer = self._build_name(buyer_brand, self.people[1], 0.3)
        if arrangement == "self_billed":
            self.buyer = self.supplier
        self.labels = {"supplier_name": self.supplier, "buyer_name": self.buyer}

    def build_text(self):
        rng, arrangement = self.rng, self.arrangement
        header = getattr(self, f"_arrange_{arrangement}")()
        is_plain = "plain" in arrangement or rng.random() < 0.3
        body = [self._get_label("number") + " 4107", self._get_label("date") + ": 2025-02-17"]
        body += self._maybe(0.15, rng.choice(SUBJECTS))
        if self.arrangement in ("letterhead", "return_address") and self.supplier not in PEOPLE:
            # In several languages, the seller's label also means the salesperson.
            body += self._maybe(0.25, f"{rng.choice(SALESPERSON_LABELS)}:      {self.people[2]}")
        body[:0] = self._maybe(0.2, "", "", rng.choice(("Berth", "Lot", "Chit")) + "      B-204")
        body += [] if is_plain else ["", *["Parts   2   10.00   20.00"] * 12, ""]
        body += [self._get_label("total") + ": EUR 240.00"] * (rng.random() < 0.8)
        footer = [self.supplier] if arrangement == "plain_last" else self._build_footer()
        return "\n".join([*header, *body, *self.signature, *footer])

    def _maybe(self, probability, *lines):
        return list(lines) if self.rng.random() < probability else []

    def _get_label(self, name):
        return self.rng.choice(self.language.labels[name].split("|"))

    def _build_name(self, brand, person, person_share):
        if self.rng.random() < person_share:
            return person
        parts = [brand, *self._maybe(0.5, self.rng.choice(TRADES))]
        return " ".join(parts + self._maybe(0.6, self.language.legal_form))

    def _build_supplier_block(self):
        name_lines = [self.supplier]
        if self.supplier.count(" ") > 1 and self.supplier.endswith(self.language.legal_form):
            wrapped_lines = [self.brand, self.supplier.removeprefix(f"{self.brand} ")]
            name_lines = self._maybe(0.15, *wrapped_lines) or name_lines
        is_company = self.supplier not in PEOPLE
        return [
            *name_lines,
            *self._maybe(0.1 * is_company, self.rng.choice((self.people[0], *SLOGANS))),
            *self._maybe(0.3 * (not is_company), "Freelance translator"),
            *self.language.addresses[0].split("|")[: self.rng.choice((1, 2, 2))],
            *self._maybe(0.4, "Tel. 0123 456 789"),
            *self._maybe(0.2 * is_company, f"www.{self.brand.split()[0].lower()}.com"),
        ]

    def _build_buyer_block(self):
        contact, is_company = self.people[1], self.buyer not in PEOPLE
        styles = [
            [contact, self.buyer],
            [self.buyer, contact],
            [self.buyer, f"Attn: {contact}"],
            [self.buyer, "Accounts Payable"],
            [contact, "Managing Director", self.buyer],
        ]
        name_lines = self._maybe(0.4 * is_company, *self.rng.choice(styles)) or [self.buyer]
        house_name = self._maybe(0.1, self.rng.choice(("Rose Cottage", "The Granary")))
        return [*name_lines, *house_name, *self.language.addresses[1].split("|")]

    def _label_block(self, party, block):
        label = self._get_label(party)
        if self.rng.random() < 0.3:
            return [f"{label}: {block[0]}", *block[1:]]
        return [label + self.rng.choice(("", ":")), *block]

    def _build_labelled_buyer(self):
        block = self._label_block("buyer", self._build_buyer_block())
        if self.rng.random() < 0.2:
            delivery_block = ["Ship to", f"{self.third_brand} Ltd", "7 Dock Lane", "Hull HU1 2AB"]
            return place_side_by_side(*self.rng.sample((block, delivery_block), 2))
        return block

    def _build_title(self):
        return ["^" + self._get_label("title")]

    def _build_logo(self):
        return self._maybe(0.25 * (self.supplier not in PEOPLE), f"^{self.brand}", "", "")

    def _build_footer(self):
        rng, address = self.rng, self.language.addresses[0].replace("|", " · ")
        third_party, has_supplier = f"{self.third_brand} Finance Ltd", self.labels["supplier_name"]
        lines = self._maybe(0.12, "", "Bank details", third_party, "2 Mint Lane")
        lines += self._maybe(
            0.12 * (self.arrangement == "letterhead"), "", "Regards", self.people[0]
        )
        if has_supplier:
            lines += self._maybe(0.1, "", f"Make checks payable to {self.supplier}")
        if self.arrangement == "letterhead" and rng.random() < 0.2:
            lines += ["", "Remit to:", third_party, "2 Mint Lane", "Tel 020 7946 0111"]
        if self.arrangement == "footer" or (has_supplier and rng.random() < 0.15):
            register = self._maybe(0.5, self.language.labels["register"])
            return [*lines, "~~~", f"{self.supplier} · {address}", *register]
        software = f"© 2024 {self.third_brand} Inc.      www.{self.third_brand.split()[0]}.com"
        return lines + self._maybe(0.08 if has_supplier else 0.4, "~~~", software)

    def _arrange_letterhead(self):
        letterhead = self._build_supplier_block()
        letterhead = self._maybe(0.3, f"^{letterhead[0]}", *letterhead[1:]) or letterhead
        gap = [""] * self.rng.randrange(4)
        title = self._build_title()
        return [*self._build_logo(), *letterhead, *gap, *title, *self._build_labelled_buyer(), *gap]

    def _arrange_both_labelled(self):
        blocks = [
            self._label_block("supplier", self._build_supplier_block()),
            self._label_block("buyer", self._build_buyer_block()),
        ]
        self.rng.shuffle(blocks)
        lines = self._maybe(0.5, *place_side_by_side(*blocks)) or [*blocks[0], "", *blocks[1]]
        return [*self._build_title(), *[""] * self.rng.randrange(6), *lines, ""]

    def _arrange_window(self):
        supplier_block, buyer_block = self._build_supplier_block(), self._build_buyer_block()
        supplier_block = self._maybe(0.3, *place_side_by_side([], supplier_block)) or supplier_block
        buyer_block = self._maybe(0.3, *place_side_by_side([], buyer_block)) or buyer_block
        gap = [""] * self.rng.randint(2, 6)
        return [*supplier_block, *gap, *buyer_block, "", *self._build_title()]

    def _arrange_return_address(self):
        sender_line = " • ".join((self.supplier, *self.language.addresses[0].split("|")))
        margin = ["."] + [""] * self.rng.randrange(8)
        buyer_block = self._maybe(0.3 * (self.buyer in PEOPLE), "Herrn") + self._build_buyer_block()
        return [*self._build_logo(), *margin, sender_line, *buyer_block, "", *self._build_title()]

    def _arrange_footer(self):
        buyer_block = self._maybe(0.5, *self._build_buyer_block()) or self._build_labelled_buyer()
        return [*self._build_title(), *[""] * self.rng.randint(3, 9), *buyer_block, ""]

    def _arrange_logo_only(self):
        self.labels["supplier_name"] = ""
        return self._maybe(0.3, "^" + self.rng.choice(SLOGANS + SUBJECTS)) + self._arrange_footer()

    def _arrange_only_buyer(self):
        self.labels["supplier_name"] = ""
        if self.rng.random() < 0.3:
            return [*self._build_title(), f"Account holder: {self.buyer}", "Account number: 7731"]
        if self.rng.random() < 0.25:
            # A sole trader only signs.
            self.labels["supplier_name"] = self.people[2]
            self.signature = ["", "Kind regards", self.people[2]]
            return self._build_buyer_block()
        if self.buyer in PEOPLE:
            self.labels["buyer_name"] = f"Mr {self.buyer}"
            return [f"Mr {self.buyer}", *self._maybe(0.5, self.language.addresses[1].split("|")[0])]
        return [self.buyer, "Accounts Payable", *self.language.addresses[1].split("|")]

    def _arrange_side_by_side(self):
        blocks = self.rng.sample((self._build_supplier_block(), self._build_buyer_block()), 2)
        return [*place_side_by_side(*blocks), "", *self._build_title()]

    def _arrange_plain(self):
        title, name_lines = [self._get_label("title")], [self.supplier]
        name_lines = self._maybe(0.4, *self._build_supplier_block()) or name_lines
        lines = self.rng.choice((title + name_lines, name_lines + title, name_lines))
        if self.rng.random() < 0.5:
            self.labels["buyer_name"] = ""
            return lines + self._maybe(0.2 * (lines[-1] == self.supplier), "Porto, Portugal")
        return [*lines, f"{self.rng.choice(('To', self._get_label('buyer')))}: {self.buyer}"]

    def _arrange_plain_labelled(self):
        supplier_label = self.rng.choice(("From", self._get_label("supplier")))
        buyer_label = self.rng.choice(("To", self._get_label("buyer")))
        lines = [f"{supplier_label}: {self.supplier}", f"{buyer_label}: {self.buyer}"]
        return [self._get_label("title"), *lines]

    def _arrange_self_billed(self):
        if self.rng.random() < 0.4:
            return self._arrange_plain_labelled()
        return [self.supplier, *self._maybe(0.5, "5 Forge Lane"), f"Bill to: {self.supplier}"]

    def _arrange_plain_last(self):
        self.supplier = self.labels["supplier_name"] = f"{self.brand} {self.language.legal_form}"
        return [self._get_label("title"), f"{self._get_label('buyer')}: {self.buyer}"]


def _build_till_receipt(rng):
    """Return the text of a receipt and its merchant, which is "" if only a logo would show it."""
    language, brand = LANGUAGE_DATA[rng.choice(list(LANGUAGE_DATA))], rng.choice(BRANDS)
    trade = rng.choice(SHOP_TRADES)
    name = rng.choice((brand, f"{brand} {trade}", f"{trade} {brand}", f"{brand} Ltd"))
    lines = rng.choice(
        (
            [name],
            [name, "Receipt"],
            [f"^{name}"],
            ["Take Out", name],
            ["Receipt", name],
            [f"Merchant: {name}"],
        )
    )
    if name.endswith(trade) and rng.random() < 0.4:
        lines = [f"^{brand}", f"^{trade}"]
    elif name.endswith("Ltd") and rng.random() < 0.7:
        # The upper line is either a brand or the start of the company's name.
        upper_line = rng.choice(BRANDS).upper()
        lines, name = [upper_line, name], rng.choice((name, f"{upper_line} {name}"))
    if rng.random() < 0.3:
        damaged_names = ("& Daughters Ltd", "Trading Group Ltd", "Vel|mora Ltd", "East) Ltd")
        name, lines = (
            "",
            [
                rng.choice(
                    (
                        *damaged_names,
                        "Qui!lon Ltd",
                        "Good taste always",
                        "Baked this morning",
                        "Hot all day",
                        "Open every day",
                    )
                )
            ],
        )
    lines += language.addresses[0].split("|") * (rng.random() < 0.6)
    lines += ["2025-02-17 12:30", "Tea      2.50", "Total    2.50"]
    if not name and rng.random() < 0.5:
        # The header names only the branch.
        name = rng.choice((brand, f"{brand} Ltd"))
        lines[0] = rng.choice(("York Central", "Hull Paragon"))
        lines += [name if name.endswith("Ltd") else f"Thank you for shopping at {name}"]
    return "\n".join(lines), name
