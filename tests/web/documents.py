from tests.specimens.cards import draw_master_card, make_family_values


def build_card_pdf(born="31/2/1933"):
    """Return a born-digital master card.

    The default `born` is an invalid date, so the card needs review.
    """
    members = [("Salim Haddad", "Head", "6/1902"), ("Fuad Haddad", "Son", born)]
    return draw_master_card(make_family_values("18-2204", "2/0533/0117", "P", *members))
