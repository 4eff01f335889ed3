"""A blob write that races with the removal of its empty directory."""

import os

import pytest

from shared.storage.local_blobs import LocalBlobStore


@pytest.fixture
def blobs(tmp_path):
    store = LocalBlobStore(tmp_path, tmp_path)
    store.create_container("files")
    return store


def test_write_succeeds_if_the_directory_is_removed_during_mkdir(blobs, tmp_path, monkeypatch):
    make_directory = os.mkdir

    def report_directory_that_is_then_removed(path, *_):
        monkeypatch.setattr(os, "mkdir", make_directory)
        raise FileExistsError(17, "File exists", os.fspath(path))

    monkeypatch.setattr(os, "mkdir", report_directory_that_is_then_removed)
    blobs.put_blob("files/march/a.pdf", b"content")
    assert (tmp_path / "files/march/a.pdf").read_bytes() == b"content"
    assert os.mkdir is make_directory


def test_write_fails_if_a_file_has_the_name_of_its_directory(blobs):
    blobs.put_blob("files/march", b"content")
    with pytest.raises((FileExistsError, NotADirectoryError)):
        blobs.put_blob("files/march/a.pdf", b"content")
