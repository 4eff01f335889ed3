"""Rebuild the weights of the span ranker from generated card types."""

import argparse

import numpy as np

from pipeline.engines.forms.span_ranker import WEIGHTS_PATH
from tests.card_training.fitting import fit_cascade
from tests.card_training.samples import generate_samples


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.card_training", description=__doc__)
    parser.add_argument("--types", type=int, default=800, help="the number of card types")
    type_count = parser.parse_args().types
    fit_weights([sample for seed in range(type_count) for sample in generate_samples(seed)])


def fit_weights(samples):
    """Fit the ranker to `samples`, write its weights and print the cross-validated accuracy."""
    networks, probabilities = fit_cascade(samples, np.random.default_rng(0))
    arrays = {
        f"{name}_{stage}": array.astype(np.float16)
        for stage, network in enumerate(networks)
        for name, array in network._asdict().items()
    }
    np.savez_compressed(WEIGHTS_PATH, **arrays)
    outcomes = [
        (
            not sample.is_correct[rows[-1]],
            sample.is_correct[rows[page_probabilities[rows[:-1]].argmax()]],
        )
        for sample, page_probabilities in zip(samples, probabilities, strict=True)
        for rows in np.split(np.arange(len(page_probabilities)), sample.context.starts[1:])
    ]
    recall, accuracy = np.mean(outcomes, axis=0)
    print(f"{len(outcomes)} values: {recall:.1%} among the candidates, {accuracy:.1%} ranked first")


if __name__ == "__main__":
    main()
