"""Means over seeds, the papers' t-test, and how far a mean may fall by chance."""

import math
import statistics
from collections.abc import Sequence

SIGNIFICANCE = 0.05
FALSE_ALARM_RATE = 0.01


def deviation(values: Sequence[float]) -> float | None:
    return statistics.stdev(values) if len(values) > 1 else None


def is_better(one: Sequence[float], other: Sequence[float]) -> bool:
    """By Welch's two-tailed t-test. Never where there is no spread to judge by."""
    from scipy.stats import ttest_ind_from_stats

    spreads = [deviation(values) for values in (one, other)]
    if None in spreads or not any(spreads):
        return False
    samples = [
        (statistics.fmean(it), spread, len(it)) for it, spread in zip((one, other), spreads, strict=True)
    ]
    test = ttest_ind_from_stats(*samples[0], *samples[1], equal_var=False)
    return bool(test.statistic > 0 and test.pvalue <= SIGNIFICANCE)


def tolerance(run_deviation: float, n_ours: int, n_reported: int) -> float:
    """By how much one mean of equally good runs falls short of another, once in a hundred times."""
    standard_error = run_deviation * math.sqrt(1 / n_ours + 1 / n_reported)
    return statistics.NormalDist().inv_cdf(1 - FALSE_ALARM_RATE) * standard_error
