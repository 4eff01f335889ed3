"""Rebuild the compact recognizer's weights: python -m training.recognizer WORK_DIRECTORY

Rendered lines and checkpoints are kept in WORK_DIRECTORY, so an interrupted run resumes.
"""

import argparse
import pickle
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from random import Random

import numpy as np
import onnx
import torch

from training.recognizer.network import COLUMNS_PER_STEP, Recognizer
from training.recognizer.optimizer import create_optimizers
from training.recognizer.rendering import Sample, render_samples
from training.recognizer.text_generation import ALPHABET

_MODEL_PATH = Path(__file__).parents[2] / "pipeline/engines/reading/ocr/models/compact.onnx"
_SHARD_LINE_COUNT = 2000
_BUCKET_COLUMNS = 32
_PEAK_LEARNING_RATE = 0.005
_WARMUP_STEPS, _DECAY_RATIO = 150, 0.6
_CHECKPOINT_INTERVAL = 500

# Images of one width, their padded labels, and the labels' lengths.
Bucket = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work_directory", type=Path)
    parser.add_argument("--root", type=Path, default=Path("/"), help="prefix of packages.txt")
    parser.add_argument("--output", type=Path, default=_MODEL_PATH)
    parser.add_argument("--lines", type=int, default=130_000)
    parser.add_argument("--steps", type=int, default=12_000)
    parser.add_argument("--batch-columns", type=int, default=8000, help="image columns per step")
    parser.add_argument("--workers", type=int, help="rendering processes; default: CPU count")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--device", default="cpu", help="a PyTorch device, such as cuda")
    options = parser.parse_args()
    options.work_directory.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(options.workers) as executor:
        shard_indices = range(-(-options.lines // _SHARD_LINE_COUNT))
        shard_paths = list(executor.map(partial(_render_shard, options), shard_indices))
    samples = [sample for path in shard_paths for sample in pickle.loads(path.read_bytes())]
    print(f"Rendered {len(samples)} lines", flush=True)
    _export_model(_train_model(_group_by_width(samples, options.device), options), options.output)


def _render_shard(options: argparse.Namespace, index: int) -> Path:
    line_count = min(_SHARD_LINE_COUNT, options.lines)
    path = options.work_directory / f"lines-{options.seed}-{line_count}-{index}.pickle"
    if not path.exists():
        samples = render_samples(options.root, line_count, f"{options.seed}-{index}")
        path.with_suffix(".partial").write_bytes(pickle.dumps(samples))
        path.with_suffix(".partial").replace(path)
    return path


def _group_by_width(samples: list[Sample], device: str) -> list[Bucket]:
    samples_by_width = defaultdict(list)
    for image, label in samples:
        samples_by_width[-(-image.shape[1] // _BUCKET_COLUMNS) * _BUCKET_COLUMNS].append(
            (image, label)
        )
    buckets = []
    for width, group in sorted(samples_by_width.items()):
        lengths = [len(label) for _, label in group]
        images = np.full((len(group), len(group[0][0]), width), 255, np.uint8)
        labels = np.zeros((len(group), max(lengths)), np.int64)
        for index, (image, label) in enumerate(group):
            images[index, :, : image.shape[1]] = image
            labels[index, : len(label)] = label
        buckets.append(
            (
                torch.from_numpy(images).to(device),
                torch.from_numpy(labels).to(device),
                torch.tensor(lengths),
            )
        )
    return buckets


def _train_model(buckets: list[Bucket], options: argparse.Namespace) -> Recognizer:
    torch.manual_seed(options.seed)
    torch.set_flush_denormal(True)
    model = Recognizer(len(ALPHABET)).to(options.device, memory_format=torch.channels_last)
    optimizers = create_optimizers(model)
    components, first_step = [model, *optimizers], 0
    checkpoint_path = options.work_directory / f"checkpoint-{options.seed}.pt"
    if checkpoint_path.exists():
        first_step, states = torch.load(checkpoint_path, map_location=options.device)
        for component, state in zip(components, states, strict=True):
            component.load_state_dict(state)
    # Short lines are cheap, and most values are on them, so they get more than their pixel share.
    bucket_weights = [len(images) * images.shape[2] ** 0.7 for images, _, _ in buckets]
    losses = []
    for step in range(first_step, options.steps):
        # A batch has one width, so its statistics are biased. The last steps use the running means.
        if model.training != (step < 0.8 * options.steps):
            model.eval()
        random = Random(f"{options.seed}-{step}")
        [bucket] = random.choices(buckets, bucket_weights)
        loss = _compute_loss(model, bucket, options.batch_columns, random)
        model.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = _compute_learning_rate(step, options.steps)
            optimizer.step()
        losses.append(loss.detach())
        if (step + 1) % _CHECKPOINT_INTERVAL == 0:
            print(f"Step {step + 1}: loss {torch.stack(losses).mean():.4f}", flush=True)
            losses.clear()
            partial_path = checkpoint_path.with_suffix(".partial")
            states = [component.state_dict() for component in components]
            torch.save((step + 1, states), partial_path)
            partial_path.replace(checkpoint_path)
    return model.cpu().eval()


def _compute_learning_rate(step: int, step_count: int) -> float:
    """Return the rate at `step`: a warm-up, a constant phase, then a linear decay to zero."""
    decay = (step_count - step) / (_DECAY_RATIO * step_count)
    return _PEAK_LEARNING_RATE * min((step + 1) / _WARMUP_STEPS, 1, decay)


def _compute_loss(
    model: Recognizer, bucket: Bucket, batch_columns: int, random: Random
) -> torch.Tensor:
    """Return the CTC loss per character of a random batch from `bucket`."""
    images, labels, lengths = bucket
    batch_size = min(len(images), max(1, batch_columns // images.shape[2]))
    indices = torch.tensor(random.sample(range(len(images)), batch_size))
    device_indices = indices.to(images.device)
    log_probabilities = model(images[device_indices]).log_softmax(2).transpose(0, 1)
    step_counts = torch.full((batch_size,), images.shape[2] // COLUMNS_PER_STEP)
    loss = torch.nn.functional.ctc_loss(
        log_probabilities,
        labels[device_indices],
        step_counts,
        lengths[indices],
        reduction="sum",
        zero_infinity=True,
    )
    return loss / int(lengths[indices].sum())


def _export_model(model: Recognizer, path: Path) -> None:
    """Save `model` to `path` as an ONNX graph that outputs probabilities."""
    torch.onnx.export(
        torch.nn.Sequential(model, torch.nn.Softmax(2)).eval(),
        (torch.zeros((1, 32, 64), dtype=torch.uint8),),
        path,
        input_names=["images"],
        output_names=["probabilities"],
        dynamic_axes={
            "images": {0: "batch", 2: "columns"},
            "probabilities": {0: "batch", 1: "steps"},
        },
        dynamo=False,
    )
    graph = onnx.load(path)
    onnx.helper.set_model_props(graph, {"characters": "".join(ALPHABET)})
    onnx.save(graph, path)
