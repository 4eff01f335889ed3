"""The confidence interval of an error rate that was measured on a random sample."""

import math

_TAIL_PROBABILITY = 0.025


def compute_interval(error_count: int, sample_size: int) -> tuple[float, float]:
    """Return the exact (Clopper-Pearson) 95% interval, which is valid for rare errors too."""
    return (
        1 - _compute_upper_bound(sample_size - error_count, sample_size),
        _compute_upper_bound(error_count, sample_size),
    )


def _compute_upper_bound(count: int, sample_size: int) -> float:
    """Return the rate at which `count` or fewer events have _TAIL_PROBABILITY, by bisection."""
    if count == sample_size:
        return 1.0
    low, high = count / sample_size, 1.0
    for _ in range(40):
        rate = (low + high) / 2
        if _compute_binomial_cdf(count, sample_size, rate) > _TAIL_PROBABILITY:
            low = rate
        else:
            high = rate
    return high


def _compute_binomial_cdf(count: int, sample_size: int, rate: float) -> float:
    """Return the probability of `count` or fewer events. `count` must not exceed the mean."""
    term = math.exp(
        math.lgamma(sample_size + 1)
        - math.lgamma(count + 1)
        - math.lgamma(sample_size - count + 1)
        + count * math.log(rate)
        + (sample_size - count) * math.log1p(-rate)
    )
    total = term
    for index in range(count, 0, -1):
        term *= index * (1 - rate) / ((sample_size - index + 1) * rate)
        total += term
        if term <= 1e-12 * total:
            break
    return total
