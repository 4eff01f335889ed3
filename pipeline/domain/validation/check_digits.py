"""Check-digit validation of normalized IBANs and VAT numbers. Unknown schemes count as valid.

stdnum is imported lazily because it takes longer to import than the rest of the domain package.
"""


def is_invalid_iban(number: str) -> bool:
    from stdnum import exceptions, iban

    try:
        iban.validate(number, check_country=False)
    except exceptions.InvalidComponent:
        return False  # Valid check digits; the country is not in the registry.
    except ValueError:
        return True
    return False


def is_invalid_vat_number(number: str) -> bool:
    """Return whether `number` is an invalid European VAT number.

    Other numbers have no country prefix that identifies their scheme, so they are not checked.
    """
    from stdnum import exceptions, vatin
    from stdnum.ch import uid
    from stdnum.eu.vat import MEMBER_STATES
    from stdnum.no import orgnr

    country, national_number = number[:2], number[2:]
    try:
        # Swiss and Norwegian numbers are often written without their VAT suffix.
        if number.startswith("CHE"):
            uid.validate(number[:12])
        elif country == "NO":
            orgnr.validate(national_number.removesuffix("MVA"))
        elif country.lower() in {*MEMBER_STATES, "el", "gb"}:
            vatin.validate(number)
    except exceptions.InvalidChecksum:
        return True
    except ValueError:
        # If it has further letters, it may be another tax number whose prefix resembles a country
        # code.
        return national_number.isdecimal()
    return False
