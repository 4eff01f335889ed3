"""Tests for input file discovery and data directory validation."""

import os

import pytest

from pipeline.cli.input_files import find_files
from pipeline.domain.identifiers import repair_name_encoding
from pipeline.hosts.data_directory import DataDirectory
from shared.errors import MisconfiguredError, RefusedError


def create_files(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(b"content")


def list_source_names(directory):
    return [source for source, _ in find_files([directory], None)]


def test_skips_recycle_bins_and_other_data_directories(tmp_path):
    create_files(
        tmp_path, "$RECYCLE.BIN/S-1/a.pdf", ".Trash-1000/files/a.pdf", "share/#recycle/a.pdf"
    )
    create_files(
        tmp_path, "trial/mailroom.db", "trial/invoices/a.pdf", "recycle/a.pdf", "invoices/a.pdf"
    )

    assert list_source_names(tmp_path) == ["invoices/a.pdf", "recycle/a.pdf"]


def test_includes_unreadable_directory_and_broken_symlink(tmp_path, monkeypatch):
    create_files(tmp_path, "private/a.pdf", "z.pdf")
    (tmp_path / "knot").symlink_to("knot")
    scandir = os.scandir

    def scandir_or_deny(directory):
        if directory.name == "private":
            raise PermissionError
        return scandir(directory)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir_or_deny)
        assert list_source_names(tmp_path) == ["knot", "private/", "z.pdf"]


def test_decodes_windows_1252_file_name():
    assert (
        repair_name_encoding(b"caf\xe9 M\xfcller.pdf".decode(errors="surrogateescape"))
        == "café Müller.pdf"
    )


def test_rejects_existing_user_directory_as_container(tmp_path):
    create_files(tmp_path, "invoices/a.pdf")

    with pytest.raises(RefusedError, match="inside a container"):
        find_files([tmp_path / "invoices"], tmp_path)
    with (
        pytest.raises(MisconfiguredError, match="other files"),
        DataDirectory(tmp_path).register_run(),
    ):
        pass
    assert [path.name for path in tmp_path.rglob("*")] == ["invoices", "a.pdf"]
