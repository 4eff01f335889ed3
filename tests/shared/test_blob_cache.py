import errno
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from shared.errors import DiskBudgetExceededError, InternalError, NotFoundError, UnavailableError
from shared.storage import blob_cache
from shared.storage.blob_cache import BlobCache
from shared.storage.blobs import compute_sha256
from shared.storage.local_blobs import LocalBlobStore


class RecordingBlobs(LocalBlobStore):
    """Records the file sizes in `directory` after each download, and simulates a full disk."""

    def __init__(self, root):
        self.directory = root / "cache"
        self.directory.mkdir()
        super().__init__(root, root)
        self.snapshots, self.capacity_bytes = [], float("inf")

    def create_blob(self, size):
        self.put_blob(f"files/{size}", bytes(size))
        return f"files/{size}", compute_sha256(bytes(size)), size

    def get_file_sizes(self):
        sizes = []
        with suppress(FileNotFoundError):
            sizes += [path.stat().st_size for path in self.directory.rglob("*") if path.is_file()]
        return sorted(sizes)

    def download_blob(self, *arguments):
        super().download_blob(*arguments)
        self.snapshots.append(sizes := self.get_file_sizes())
        if sum(sizes) > self.capacity_bytes:
            raise OSError(errno.ENOSPC, "No space left on device")


@pytest.fixture
def blobs(tmp_path):
    return RecordingBlobs(tmp_path)


@pytest.fixture
def files(blobs):
    return BlobCache(blobs, blobs.directory, budget_bytes=1000)


@pytest.fixture
def unbudgeted_files(blobs, monkeypatch):
    monkeypatch.setattr(blob_cache, "_MAX_CACHED_BYTES", 200)
    monkeypatch.setattr(blob_cache, "_LARGE_FILE_BYTES", 100)
    return BlobCache(blobs, blobs.directory)


def read_blob(files, blobs, size):
    with files.open_verified(*blobs.create_blob(size)) as path:
        assert path.read_bytes() == bytes(size)


def wait_for_queue_length(files, length):
    deadline = time.monotonic() + 10
    while len(files._waiting_threads) != length:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_large_file_is_not_evicted_by_its_parts(unbudgeted_files, blobs):
    for part_size in range(50, 60):
        read_blob(unbudgeted_files, blobs, 600)
        read_blob(unbudgeted_files, blobs, part_size)

    assert len(blobs.snapshots) == 11


def test_a_large_file_is_evicted_before_the_next_is_downloaded(unbudgeted_files, blobs):
    read_blob(unbudgeted_files, blobs, 600)
    read_blob(unbudgeted_files, blobs, 500)

    assert blobs.snapshots[-1] == [500]


def test_the_least_recently_used_files_are_evicted_before_a_download(files, blobs):
    for size in (300, 301, 302, 300, 600):
        read_blob(files, blobs, size)

    assert blobs.snapshots[-1] == [300, 600]


def test_an_unknown_size_is_looked_up_before_the_download(files, blobs):
    read_blob(files, blobs, 600)
    with files.open_verified(*blobs.create_blob(700)[:2]):
        assert blobs.snapshots[-1] == [700]


def test_eviction_frees_the_blocks_of_a_file_that_is_still_open(files, blobs):
    with files.open_verified(*blobs.create_blob(600)) as path:
        file = path.open("rb")
    with file:
        files.evict_unreferenced()
        assert file.read() == b""
    read_blob(files, blobs, 600)


def test_reservations_wait_in_fifo_order(files, blobs):
    with ThreadPoolExecutor() as pool:
        with files.reserve_directory(600):
            large = pool.submit(read_blob, files, blobs, 950)
            wait_for_queue_length(files, 1)
            small = pool.submit(read_blob, files, blobs, 100)
            wait_for_queue_length(files, 2)
            assert blobs.snapshots == []
        large.result(10)
        small.result(10)

    assert blobs.snapshots == [[950], [100]]


def test_a_reservation_times_out_and_leaves_the_queue(files, blobs, monkeypatch):
    monkeypatch.setattr(blob_cache, "_RESERVATION_TIMEOUT_SECONDS", 0.05)
    with ThreadPoolExecutor() as pool, files.reserve_directory(600):
        with pytest.raises(UnavailableError, match="MAILROOM_TEMP_MB"):
            pool.submit(read_blob, files, blobs, 600).result(10)
        pool.submit(read_blob, files, blobs, 400).result(10)


def test_a_nested_reservation_never_blocks(files, blobs):
    start_time = time.monotonic()
    with files.open_verified(*blobs.create_blob(600)):
        read_blob(files, blobs, 600)
        with pytest.raises(UnavailableError):
            read_blob(files, blobs, 601)

    assert time.monotonic() - start_time < 10


def test_concurrent_downloads_and_parts_stay_within_the_budget(files, blobs):
    arguments = [blobs.create_blob(size) for size in (0, 90, 200, 310, 499, 500)]

    def run_operations(seed):
        for location, sha256, size in random.Random(seed).choices(arguments, k=25):
            with files.open_and_hash(location, None, size) as (path, actual_sha256):
                assert (actual_sha256, path.read_bytes()) == (sha256, bytes(size))
            with files.open_with_output_directory(location, sha256, size) as (path, directory):
                assert (directory / "part").write_bytes(path.read_bytes()) == size
                with files._condition:
                    assert sum(blobs.get_file_sizes()) <= 1000

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(run_operations, range(6), timeout=50))
    files.evict_unreferenced()

    assert list(blobs.directory.iterdir()) == []


def test_a_file_that_can_never_fit_is_rejected_before_the_download(files, blobs):
    with (
        pytest.raises(DiskBudgetExceededError, match="MAILROOM_TEMP_MB"),
        files.open_with_output_directory(*blobs.create_blob(501)),
    ):
        pass

    assert blobs.snapshots == []


@pytest.mark.parametrize(
    ("location", "error"), [("files/600", InternalError), ("files/missing", NotFoundError)]
)
def test_a_failed_download_releases_its_reservation(files, blobs, location, error):
    blobs.create_blob(600)
    with pytest.raises(error), files.open_verified(location, "0" * 64, 600):
        pass

    assert blobs.get_file_sizes() == []
    read_blob(files, blobs, 1000)


def test_a_full_disk_evicts_every_unreferenced_file_and_retries(unbudgeted_files, blobs):
    blobs.capacity_bytes = 150
    read_blob(unbudgeted_files, blobs, 40)
    read_blob(unbudgeted_files, blobs, 41)
    with unbudgeted_files.open_verified(*blobs.create_blob(42)):
        read_blob(unbudgeted_files, blobs, 90)

    assert blobs.snapshots[-1] == [42, 90]


def test_a_full_disk_while_writing_output_evicts_the_cache(files, blobs):
    read_blob(files, blobs, 40)
    with pytest.raises(OSError, match="full"), files.reserve_directory(10):
        raise OSError(errno.ENOSPC, "full")

    assert blobs.get_file_sizes() == []


def test_write_succeeds_despite_concurrent_delete(tmp_path, monkeypatch):
    original_replace = Path.replace
    monkeypatch.setattr(
        Path, "replace", lambda temp_path, path: original_replace(temp_path, path).unlink()
    )
    blobs = LocalBlobStore(tmp_path, tmp_path)
    blobs.put_blob("files/taken", b"content")

    assert blobs.find_blob("files/taken") is None
