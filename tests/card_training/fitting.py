"""Fit the networks of the span ranker by minibatch Adam on a softmax loss."""

import numpy as np

from pipeline.engines.forms.span_ranker import Network, build_stage_input, compute_softmax

_STAGE_COUNT, _FOLD_COUNT = 2, 4
_HIDDEN_SIZE, _EPOCH_COUNT, _BATCH_SIZE = 40, 5, 64
_LEARNING_RATE, _WEIGHT_DECAY, _DROPOUT_RATE = 0.006, 0.2, 0.05


def fit_cascade(samples, rng):
    """Return a network for each stage, and the out-of-fold probabilities of the last one.

    Each network averages those of the folds. The next stage is fitted on out-of-fold
    probabilities, which are as uncertain as those of an unseen card.
    """
    networks, probabilities = [], [None] * len(samples)
    folds = np.array_split(np.arange(len(samples)), _FOLD_COUNT)
    for _ in range(_STAGE_COUNT):
        inputs = [
            build_stage_input(sample.features, sample.context, previous).astype(np.float32)
            for sample, previous in zip(samples, probabilities, strict=True)
        ]
        members = []
        for fold in folds:
            groups = [
                group
                for index in np.setdiff1d(np.arange(len(samples)), fold)
                for group in _split_by_field(inputs[index], samples[index])
            ]
            members.append(fit_network(groups, rng))
            for index in fold:
                scores = members[-1].compute_scores(inputs[index]).astype(np.float64)
                probabilities[index] = compute_softmax(scores, samples[index].context.starts)
        networks.append(_average_networks(members))
    return networks, probabilities


def fit_network(groups, rng):
    """Fit a network to `groups`: pairs of a feature matrix and a mask of its correct rows."""
    feature_count = groups[0][0].shape[1]
    weights = [
        rng.normal(0, feature_count**-0.5, (feature_count, _HIDDEN_SIZE)).astype(np.float32),
        np.zeros(_HIDDEN_SIZE, np.float32),
        rng.normal(0, 0.1, _HIDDEN_SIZE).astype(np.float32),
        np.zeros(feature_count, np.float32),
    ]
    means, variances = ([np.zeros_like(array) for array in weights] for _ in range(2))
    order = np.concatenate([rng.permutation(len(groups)) for _ in range(_EPOCH_COUNT)])
    batches = np.array_split(order, max(len(order) // _BATCH_SIZE, 1))
    for step, batch in enumerate(batches, 1):
        gradients = compute_gradients(Network(*weights), [groups[index] for index in batch], rng)
        rate = _LEARNING_RATE * min(step / 30, 1 - (step - 1) / len(batches))
        for array, gradient, mean, variance in zip(
            weights, gradients, means, variances, strict=True
        ):
            mean += 0.1 * (gradient - mean)
            variance += 0.01 * (gradient**2 - variance)
            array -= rate * (mean / (np.sqrt(variance) + 1e-7) + _WEIGHT_DECAY * array)
    return Network(*weights)


def compute_gradients(network, groups, rng):
    """Return the gradients of the negative log probability of the correct rows of `groups`."""
    sizes = [len(is_correct) for _, is_correct in groups]
    starts = np.cumsum(sizes) - sizes
    features, is_correct = (np.concatenate(arrays) for arrays in zip(*groups, strict=True))
    # A feature is dropped for a whole group, so that no single one is relied on.
    is_kept = rng.random((len(groups), features.shape[1])) > _DROPOUT_RATE
    features *= np.repeat(is_kept, sizes, axis=0)
    activations = network.compute_activations(features)
    scores = activations @ network.output_weights + features @ network.linear_weights
    errors = compute_softmax(scores, starts) - compute_softmax(scores - 1e3 * ~is_correct, starts)
    errors = errors.astype(np.float32)
    hidden_errors = np.outer(errors, network.output_weights) * (activations > 0)
    return (
        features.T @ hidden_errors,
        hidden_errors.sum(axis=0),
        errors @ activations,
        errors @ features,
    )


def _split_by_field(features, sample):
    bounds = sample.context.starts[1:]
    return zip(np.split(features, bounds), np.split(sample.is_correct, bounds), strict=True)


def _average_networks(members):
    hidden_weights, hidden_biases, output_weights, linear_weights = zip(*members, strict=True)
    return Network(
        np.hstack(hidden_weights),
        np.hstack(hidden_biases),
        np.hstack(output_weights) / len(members),
        np.mean(linear_weights, axis=0),
    )
