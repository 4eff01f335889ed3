import io

import pytest
from PIL import Image, ImageSequence
from pypdf import PdfReader
from pypdf.generic import ArrayObject, DictionaryObject, NameObject

from pipeline.engines.reading.api import read_pages, split_file
from tests.engines.reading.file_builders import (
    combine_drawers,
    edit_pdf,
    encode_image,
    inspect_with_defaults,
    make_image_drawer,
    make_pdf,
    make_text_drawer,
    make_tiff,
    save_file,
)

PHOTOS = [Image.effect_noise((200, 140), 40 + index) for index in range(4)]
JPEGS = [encode_image(photo, "JPEG") for photo in PHOTOS]
NUMBERED_PDF = make_pdf(*(make_text_drawer([f"Sheet {number}"]) for number in range(1, 5)))
SPANS = [(1, 1), (2, 3), (4, 4)]


def split_content(directory, content, spans=SPANS):
    return split_file(save_file(directory, content), spans, directory)


def read_page_texts(path):
    return [
        page.text for page in read_pages(path, range(1, inspect_with_defaults(path).page_count + 1))
    ]


def set_owner_password(writer):
    writer.encrypt("", "owner", algorithm="AES-128")


@pytest.mark.parametrize(
    "content",
    [
        NUMBERED_PDF,
        edit_pdf(NUMBERED_PDF, set_owner_password),
        NUMBERED_PDF.replace(b"\nxref", b"\nxxxx"),
    ],
    ids=["plain", "owner password", "broken index"],
)
def test_parts_have_expected_pages_and_deterministic_bytes(tmp_path, content):
    parts = split_content(tmp_path, content)
    assert [read_page_texts(part) for part in parts] == [
        ["Sheet 1"],
        ["Sheet 2", "Sheet 3"],
        ["Sheet 4"],
    ]
    assert [part.read_bytes() for part in split_content(tmp_path, content)] == [
        part.read_bytes() for part in parts
    ]


@pytest.mark.parametrize(
    ("content", "last_page"),
    [(NUMBERED_PDF, 4), (make_tiff(*PHOTOS), 4), (JPEGS[0], 1)],
    ids=["pdf", "tiff", "jpeg"],
)
def test_full_span_returns_original_path(tmp_path, content, last_page):
    path = save_file(tmp_path, content)
    assert split_file(path, [(1, last_page)], tmp_path) == [path]


@pytest.mark.parametrize("in_forms", [False, True])
def test_part_contains_only_its_own_image_data(tmp_path, in_forms):
    def make_page_drawer(index):
        def draw_form(canvas):
            canvas.beginForm(f"f{index}")
            make_image_drawer(JPEGS[index])(canvas)
            canvas.endForm()
            canvas.doForm(f"f{index}")

        return draw_form if in_forms else make_image_drawer(JPEGS[index])

    def share_resources(writer):
        containers = list(writer.pages)
        if in_forms:
            containers += [
                xobject.get_object()
                for pdf_page in containers
                for xobject in pdf_page["/Resources"]["/XObject"].values()
            ]
        all_xobjects = {
            name: xobject
            for container in containers
            for name, xobject in container["/Resources"]["/XObject"].items()
        }
        shared_resources = DictionaryObject(
            {NameObject("/XObject"): DictionaryObject(all_xobjects)}
        )
        reference = writer._add_object(shared_resources)
        for container in containers:
            container[NameObject("/Resources")] = reference

    content = edit_pdf(make_pdf(*map(make_page_drawer, range(4))), share_resources)
    for part, jpeg in zip(
        split_content(tmp_path, content, [(1, 1), (3, 3)]), JPEGS[::2], strict=True
    ):
        (image,) = PdfReader(part).pages[0].images
        assert image.indirect_reference.get_object().get_data() == jpeg
        assert part.stat().st_size < 1.5 * len(jpeg)


def test_part_excludes_link_target_page(tmp_path):
    draw_first_page = combine_drawers(
        make_text_drawer(), lambda canvas: canvas.linkAbsolute("", "end", (0, 0, 50, 50))
    )
    draw_last_page = combine_drawers(
        make_image_drawer(JPEGS[0]), lambda canvas: canvas.bookmarkPage("end")
    )
    (part,) = split_content(tmp_path, make_pdf(draw_first_page, draw_last_page), [(1, 1)])
    assert part.stat().st_size < len(JPEGS[0]) / 4


def test_preserves_form_values_including_inherited_values(tmp_path):
    def make_field_drawer(name, value):
        return lambda canvas: canvas.acroForm.textfield(name=name, value=value, x=50, y=50)

    def add_parent_field(writer):
        widget = writer.pages[1]["/Annots"][0].get_object()
        parent = DictionaryObject({NameObject(key): widget.pop(key) for key in ("/T", "/V", "/FT")})
        parent[NameObject("/Kids")] = ArrayObject([widget.indirect_reference])
        widget[NameObject("/Parent")] = writer._add_object(parent)

    content = edit_pdf(
        make_pdf(make_field_drawer("net", "100.00"), make_field_drawer("tax", "19.00")),
        add_parent_field,
    )
    parts = split_content(tmp_path, content, [(1, 1), (2, 2)])
    assert [PdfReader(part).get_form_text_fields() for part in parts] == [
        {"net": "100.00"},
        {"tax": "19.00"},
    ]
    assert [read_page_texts(part) for part in parts] == [["100.00"], ["19.00"]]


def test_writes_part_for_undecodable_page(tmp_path):
    def corrupt_content(writer):
        writer.pages[0].raw_get("/Contents").get_object()._data = b"\xff" * 80

    parts = split_content(tmp_path, edit_pdf(NUMBERED_PDF, corrupt_content))
    assert [inspect_with_defaults(part).page_count for part in parts] == [1, 2, 1]
    assert read_pages(parts[0], [1])[0].damage
    assert read_page_texts(parts[2]) == ["Sheet 4"]


@pytest.mark.parametrize(
    "options",
    [{"compression": "jpeg"}, {"compression": "tiff_lzw", "strip_size": 2000}, {"big_tiff": True}],
)
def test_copies_tiff_pages_without_reencoding(tmp_path, options):
    def get_page_data(content):
        return [
            (
                page.tag_v2[282],
                [
                    content[offset : offset + length]
                    for offset, length in zip(page.tag_v2[273], page.tag_v2[279], strict=True)
                ],
                page.tobytes(),
            )
            for page in ImageSequence.Iterator(Image.open(io.BytesIO(content)))
        ]

    content = make_tiff(*PHOTOS, dpi=(300, 300), **options)
    original_pages = get_page_data(content)
    assert [get_page_data(part.read_bytes()) for part in split_content(tmp_path, content)] == [
        original_pages[:1],
        original_pages[1:3],
        original_pages[3:],
    ]
