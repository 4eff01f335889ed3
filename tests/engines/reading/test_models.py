import tempfile

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from pipeline.engines.reading.ocr.models import loader
from shared.errors import MisconfiguredError

get_uncached_model_directory = loader.get_model_directory.__wrapped__


def test_integer_weights_cannot_overflow_on_a_cpu_without_vnni():
    tensors = onnx.load(loader.get_model_directory() / "quick.onnx").graph.initializer
    matrices = [
        numpy_helper.to_array(tensor) for tensor in tensors if tensor.data_type == tensor.INT8
    ]
    max_pair_sum = max(
        np.abs(matrix.astype(int)).reshape(-1, 2, matrix.shape[1]).sum(1).max()
        for matrix in matrices
    )
    assert 255 * max_pair_sum < 2**15


def test_builds_models_once_in_temp_directory_if_home_is_unwritable(tmp_path, monkeypatch):
    (tmp_path / "home").write_text("not a folder")
    monkeypatch.delenv("MAILROOM_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    model_path = get_uncached_model_directory() / "quick.onnx"
    build_time = model_path.stat().st_mtime_ns
    assert model_path.is_relative_to(tmp_path)
    assert (get_uncached_model_directory() / "quick.onnx").stat().st_mtime_ns == build_time


def test_reports_unwritable_cache_as_misconfiguration(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("MAILROOM_CACHE", str(tmp_path / "file"))
    with pytest.raises(MisconfiguredError, match="MAILROOM_CACHE"):
        get_uncached_model_directory()
