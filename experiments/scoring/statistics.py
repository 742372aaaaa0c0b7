"""Estimates with 95 % confidence intervals. `scipy.stats` is imported only where it is needed."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

_UPPER_QUANTILE = 0.975


class Estimate(NamedTuple):
    """A value with its 95 % confidence interval.

    Attributes:
        value: The point estimate.
        low: The lower limit; NaN if there are too few samples for an interval.
        high: The upper limit; NaN likewise.
    """

    value: float
    low: float
    high: float

    def text(self, spec: str = ".2f") -> str:
        """Format the estimate.

        Args:
            spec: The format specification of each number.

        Returns:
            `VALUE (LOW to HIGH)`, or only the value if there is no interval.
        """
        interval = f" ({self.low:{spec}} to {self.high:{spec}})" if self.low <= self.high else ""
        return f"{self.value:{spec}}{interval}"

    def format_verdict(self, threshold: float = 0) -> str:
        """Return whether the interval supports the claim that the value exceeds `threshold`."""
        if self.low > threshold:
            return "holds"
        return "reversed" if self.high < threshold else "not shown"


def estimate_mean(values: Any) -> Estimate:
    """Return the mean of `values` with Student's interval, which needs two or more values."""
    sample = np.asarray(values, np.float64)
    mean, count = float(sample.mean()), len(sample)
    if count < 2:
        return Estimate(mean, np.nan, np.nan)
    margin = float(special.stdtrit(count - 1, _UPPER_QUANTILE) * sample.std(ddof=1) / count**0.5)
    return Estimate(mean, mean - margin, mean + margin)


def estimate_difference(first: Any, second: Any) -> Estimate:
    """Return the difference in means of two independent samples, with Welch's interval."""
    from scipy import stats

    samples = [np.asarray(values, np.float64) for values in (first, second)]
    difference = float(samples[0].mean() - samples[1].mean())
    if min(map(len, samples)) < 2:
        return Estimate(difference, np.nan, np.nan)
    if not any(np.ptp(sample) for sample in samples):
        return Estimate(difference, difference, difference)
    with warnings.catch_warnings(action="ignore"):  # about a sample whose values are all equal
        low, high = stats.ttest_ind(*samples, equal_var=False).confidence_interval()
    return Estimate(difference, float(low), float(high))


def estimate_iqm(
    runs_by_level: Sequence[Sequence[float]], resample_count: int = 50_000
) -> Estimate:
    """Return the interquartile mean of all runs, with a stratified percentile bootstrap interval.

    Runs are resampled within each level, as in rliable. A level with one run gives no interval.
    """
    from scipy import stats

    def compute_iqm(*levels: Any, axis: int = -1) -> Any:
        return stats.trim_mean(np.concatenate(levels, axis), 0.25, axis)

    levels = [np.sort(runs) for runs in runs_by_level]  # so the order of files has no effect
    value = float(compute_iqm(*levels))
    if min(map(len, levels)) < 2:
        return Estimate(value, np.nan, np.nan)
    options = {"n_resamples": resample_count, "batch": 5000, "random_state": 0}
    low, high = stats.bootstrap(
        levels, compute_iqm, method="percentile", **options
    ).confidence_interval
    return Estimate(value, float(low), float(high))


def estimate_rate(successes: Any) -> Estimate:
    """Return the success rate with Wilson's interval, which keeps its width at 0 and 100 %.

    A test checks it against `scipy.stats.binomtest`, whose import would slow `teamgp evaluate`
    by about a third. `scipy.special` has no Wilson interval.
    """
    rate = float(np.mean(successes))
    weight = float(special.ndtri(_UPPER_QUANTILE)) ** 2 / len(successes)
    margin = (weight * rate * (1 - rate) + weight**2 / 4) ** 0.5
    low, high = ((rate + weight / 2 + offset) / (1 + weight) for offset in (-margin, margin))
    return Estimate(rate, min(rate, max(0.0, low)), max(rate, min(1.0, high)))
