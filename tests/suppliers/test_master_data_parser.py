import pytest

from pipeline.domain.suppliers.master_data import MasterList
from pipeline.engines.master_data_parser import parse_master_data
from shared.errors import UnusableInputError

CLEAN_SUPPLIERS = (
    "supplier_id,name,vat_number,iban,blocked\n"
    '007,"Müller, Grün GmbH",DE136695976,DE89370400440532013000,true\n'
)
ORDER_HEADER = "number;supplier_id;amount;currency\n"


def parse_contents(content, list_name=MasterList.SUPPLIERS):
    return [record.content for record in parse_master_data(content, list_name)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        CLEAN_SUPPLIERS,
        "sep=;\r\nVendor export;;\r\n\r\nName;Supplier ID;City;VAT Number;IBAN;BLOCKED\r\n;;;;;\r\n"
        'Müller, Grün GmbH ;="007";Ulm;de 136 695 976;DE89 3704 0044 0532 0130 00;WAHR\r\n\r\n',
        "supplier_id\tname\tvat_number\tiban\tblocked\r007\tMüller, Grün GmbH\tDE136695976\r"
        "007\t\tNULL\tDE89370400440532013000\tX",
    ],
)
def test_spreadsheet_variants_give_same_record(text, encoding):
    assert parse_contents(text.encode(encoding)) == [
        {
            "list_name": "suppliers",
            "supplier_id": "007",
            "names": ["Müller, Grün GmbH"],
            "vat_numbers": ["DE136695976"],
            "accounts": ["DE89370400440532013000"],
            "is_blocked": True,
        }
    ]


def test_other_rows_decide_decimal_separator():
    text = ORDER_HEADER + "1;7;1.190;eur\n2;7;1.190,50 €;EUR\n3;7;12,5;€\n"

    orders = parse_contents(text.encode(), MasterList.PURCHASE_ORDERS)

    assert [float(order["amount"]) for order in orders] == [1190, 1190.5, 12.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Line 1: expected a CSV header"),
        ("supplier_id,name\n1,Nib, Quire Ltd\n", "Line 2: it has more values"),
        ('supplier_id,name\n\n1,"Nib\n2,Quire\n', "Line 3: its quotes"),
        ("supplier_id,name\n1,\n", "Line 2: name is empty"),
        ("supplier_id,name,blocked\n1,Nib,perhaps\n", "Line 2: blocked is “perhaps”"),
        (ORDER_HEADER + "1;7;1.190;EUR\n", "Line 2: amount “1.190” may be"),
        (ORDER_HEADER + "4,5E+11;7;10;EUR\n", "Line 2: number “4,5E+11” was rounded"),
        (ORDER_HEADER + "1;7;10;EUR\n1;7;20;EUR\n", "Line 3: order 1 is repeated"),
    ],
)
def test_invalid_file_names_line(text, message):
    is_order_list = text.startswith(ORDER_HEADER)
    list_name = MasterList.PURCHASE_ORDERS if is_order_list else MasterList.SUPPLIERS

    with pytest.raises(UnusableInputError) as error:
        parse_contents(text.encode(), list_name)

    assert str(error.value).startswith(message)
