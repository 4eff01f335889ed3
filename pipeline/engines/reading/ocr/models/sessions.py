"""ONNX Runtime sessions, single-threaded and with telemetry disabled."""

import os
from typing import Any

from pipeline.engines.reading.images import Pixels


def open_session(model: str | bytes) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    # Input shapes vary, so a memory pattern would never be reused.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_inference(session: Any, images: Pixels) -> list[Pixels]:
    """Return all outputs of `session` for a batch of grayscale `images`."""
    outputs: list[Pixels] = session.run(None, {"x": images.astype("float32")[:, None] / 127.5 - 1})
    return outputs
