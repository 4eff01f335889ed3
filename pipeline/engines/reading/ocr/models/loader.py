"""Load the OCR models. PP-OCR's are optimized on first use and stored in the cache directory."""

import hashlib
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from pipeline.engines.reading.images import Pixels
from pipeline.engines.reading.ocr.models.sessions import open_session, run_inference
from shared.cache_directory import get_cached_directory
from shared.errors import MisconfiguredError

_COMPACT_MODEL_PATH = Path(__file__).with_name("compact.onnx")


def run_model(model_name: str, images: Pixels) -> Pixels:
    """Return the output of the model `model_name` for a batch of grayscale `images`."""
    return run_inference(_get_session(model_name), images)[0]


def run_compact_model(images: Pixels) -> Pixels:
    """Return the class probabilities of each time step, for a batch of grayscale `images`."""
    probabilities: Pixels = _get_compact_session().run(None, {"images": images})[0]
    return probabilities


@cache
def get_compact_characters() -> list[str]:
    """Return the character of each class of the compact model, the first being the blank."""
    return ["", *_get_compact_session().get_modelmeta().custom_metadata_map["characters"]]


@cache
def _get_compact_session() -> Any:
    return open_session(str(_COMPACT_MODEL_PATH))


@cache
def get_model_directory() -> Path:
    # Only the package's model files are needed, and importing it is slow.
    package_spec = find_spec("rapidocr")
    if package_spec is None or package_spec.origin is None:
        raise MisconfiguredError("OCR needs the rapidocr package. Install requirements.txt.")
    source_directory = Path(package_spec.origin).with_name("models")
    model_sizes = str(sorted(path.stat().st_size for path in source_directory.glob("*.onnx")))
    # The cache key includes the source code that builds the models.
    build_source = Path(__file__).with_name("graph_optimization.py").read_bytes()
    name = f"ocr-{hashlib.sha256(build_source + model_sizes.encode()).hexdigest()[:16]}"
    return get_cached_directory(name, partial(_build_models, source_directory))


def _build_models(source_directory: Path, output_directory: Path) -> None:
    from pipeline.engines.reading.ocr.models.graph_optimization import build_models

    build_models(source_directory, output_directory)


@cache
def _get_session(model_name: str) -> Any:
    return open_session(str(get_model_directory() / f"{model_name}.onnx"))
