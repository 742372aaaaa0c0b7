"""The noise model, which defines the one loss that every stage of a fit minimizes."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ...gp_agents.optimizers.least_squares.levenberg_marquardt import Sample
from ..dataset import Dataset, compute_mean_and_std

MIN_LOSS = 1e-18
"""Smaller losses are rounding errors, and compare equal."""
_OUTLIER_DEVIATIONS = 4.0
_SIGN_TEST_DEVIATIONS = 2.5
"""Up to 6 outliers on one side pass the sign test."""
_TAIL_MARGIN = 4.0
"""Errors up to this multiple of a tail's magnitude belong to that tail."""
_NOISE_EXPONENTS = (0.0, 0.25, 0.5, 0.75, 1.0)
_EXPONENT_DEVIANCE = 8.0
"""The total deviance that a non-zero exponent must save."""
_MIN_MAGNITUDE_QUANTILE = 0.05
_MAX_PRECISE_LOSS = 0.02
_TEMPERING, _TEMPERED_MIN_MAGNITUDE = 0.5, 0.25
_MIN_HUBER_THRESHOLD = 1e-9
_MAX_ROBUST_ERROR = 30.0
"""In median errors."""


class NoiseModel(NamedTuple):
    """Each row's inverse noise scale, normalized so that the best constant has a loss of 1."""

    scales: Array
    huber: float = math.inf
    """Huber's threshold: the loss of a larger weighted error grows linearly."""
    max_error: float = math.inf
    """Weighted errors are clipped to this when models are compared."""
    dispersion: float = 1.0
    """Above 1 for heavy-tailed noise, which a search overfits more easily."""

    def make_sample(self, table: Array, target: Array) -> Sample:
        """Return the sample of the first `len(table)` rows."""
        return Sample.from_table(table, target[: len(table)], self.scales[: len(table)], self.huber)

    def compute_loss(self, errors: Array) -> float:
        magnitudes = np.abs(errors * self.scales)
        magnitudes = np.fmin(magnitudes, self.max_error)  # also replaces NaN
        if self.huber == math.inf:
            return float(np.mean(magnitudes**2))
        clipped = np.minimum(magnitudes, self.huber)
        return float(np.mean(clipped * (2 * magnitudes - clipped)))

    def compute_deviance(self, errors: Array) -> float:
        """Return -2 log likelihood per row. Unlike the loss, it can compare two noise models."""
        return float(np.log(self.compute_loss(errors) + MIN_LOSS) - 2 * np.log(self.scales).mean())


NoiseEstimator = Callable[[Dataset, Array], NoiseModel]


def _normalize_scales(data: Dataset, scales: Array | float) -> NoiseModel:
    scales = scales * np.sqrt(data.weights)
    scales = scales / scales.max()
    mean = np.average(data.target, weights=scales**2)
    deviations = scales * (data.target - mean) * (data.target.min() < data.target.max())
    return NoiseModel(scales / (math.hypot(*compute_mean_and_std(deviations)) or abs(mean) or 1.0))


def compute_robust_rms(errors: Array, cutoff: float = _OUTLIER_DEVIATIONS) -> float:
    """Return the RMS of `errors` clipped to `cutoff` times the result (Huber's proposal 2).

    Fewer than `1 / cutoff**2` of the errors can be clipped.
    """
    magnitudes = np.sort(np.abs(errors))
    if not 0 < magnitudes[-1] < math.inf:
        return float(magnitudes[-1])
    squares = (magnitudes / magnitudes[-1]) ** 2
    # Entry i assumes that the errors after i are clipped.
    divisors = len(errors) - cutoff**2 * np.arange(len(errors))[::-1]
    variances = (squares.cumsum() / divisors)[divisors > 0]
    is_consistent = squares[divisors > 0] <= cutoff**2 * variances
    is_consistent[0] = True
    return float(magnitudes[-1] * math.sqrt(variances[is_consistent][-1]))


def _compute_outlier_scales(errors: Array) -> Array:
    """Return 1 for each inlier, and for each outlier the factor that makes it one.

    Discounting many errors of one sign would bias the mean. So errors are outliers, from the
    largest down, only while they pass a sign test. The others are part of the distribution.
    Gross errors, far beyond the inliers, are exempt if the tail has at most sqrt(rows / 2) rows.
    """
    cutoff = min(_OUTLIER_DEVIATIONS, math.sqrt(len(errors) / 2))
    threshold, magnitudes = cutoff * compute_robust_rms(errors, cutoff), np.abs(errors)
    if not 0 < threshold < math.inf:
        return np.ones(len(errors))
    tail = errors[magnitudes > threshold]
    tail = tail[np.argsort(-np.abs(tail))]
    if len(tail) <= math.sqrt(len(errors) / 2):
        tail = tail[np.abs(tail) <= _TAIL_MARGIN * threshold]
    statistics = np.abs(np.sign(tail).cumsum()) / np.sqrt(np.arange(1, len(tail) + 1))
    if len(one_sided := tail[statistics > _SIGN_TEST_DEVIATIONS]):
        threshold = _TAIL_MARGIN * abs(one_sided[0])
    scales: Array = threshold / magnitudes.clip(threshold)
    return scales


def _compute_overdispersion(errors: Array) -> float:
    """Return the variance of the squared errors relative to normal noise, and at least 1."""
    squares = (errors / np.abs(errors).max()) ** 2
    return float(np.fmax(1.0, squares.var() / squares.mean() ** 2 / 2))


def _fit_power_law_noise(
    data: Dataset, errors: Array, magnitudes: Array, tempering: float = 1.0
) -> NoiseModel:
    """Fit noise proportional to `magnitudes**exponent`, with outliers, by maximum likelihood."""
    logs = np.log(magnitudes)
    logs -= logs.mean()

    def standardize_errors(exponent: float) -> Array:
        scaled = errors * np.exp(-exponent * logs)
        clipped: Array = scaled * _compute_outlier_scales(scaled)
        return clipped

    residuals = [standardize_errors(exponent) for exponent in _NOISE_EXPONENTS]
    log_rms = np.log([math.hypot(*compute_mean_and_std(values)) for values in residuals])
    best = int(log_rms.argmin())
    gain = 2 * data.effective_rows * (log_rms[0] - log_rms[best])
    is_significant = gain > _EXPONENT_DEVIANCE * _compute_overdispersion(residuals[best])
    scales = np.exp(-_NOISE_EXPONENTS[best] * is_significant * logs)
    return _normalize_scales(data, scales**tempering * _compute_outlier_scales(errors * scales))


def _fit_auto_noise(data: Dataset, predictions: Array) -> NoiseModel:
    errors, magnitudes = data.target - predictions, np.abs(predictions)
    if not magnitudes.any() or not errors.any():
        return fit_uniform_noise(data)
    magnitudes = magnitudes.clip(np.quantile(magnitudes[magnitudes > 0], _MIN_MAGNITUDE_QUANTILE))
    noise = _fit_power_law_noise(data, errors, magnitudes)
    if not noise.compute_loss(errors) < _MAX_PRECISE_LOSS:
        # An approximate formula is biased where the weights are low, so they are tempered.
        magnitudes = magnitudes.clip(_TEMPERED_MIN_MAGNITUDE * magnitudes.mean())
        noise = _fit_power_law_noise(data, errors, magnitudes, _TEMPERING)
    return noise._replace(dispersion=math.sqrt(_compute_overdispersion(errors * noise.scales)))


def fit_uniform_noise(data: Dataset, predictions: Array | None = None) -> NoiseModel:
    return _normalize_scales(data, 1.0)


def _fit_relative_noise(data: Dataset, predictions: Array) -> NoiseModel:
    magnitudes = np.abs(data.target)
    if not magnitudes.all():
        raise ValueError('loss="relative" divides each error by its target, but y holds a zero')
    return _normalize_scales(data, magnitudes.min() / magnitudes)


def _fit_huber_noise(data: Dataset, predictions: Array, threshold: float) -> NoiseModel:
    """`threshold` is in median errors."""
    # A sample weight multiplies the loss, so where the loss is linear it needs no square root.
    scales = _normalize_scales(data, np.sqrt(data.weights) if threshold < 1 else 1.0).scales
    median = max(float(np.median(np.abs(data.target - predictions) * scales)), _MIN_HUBER_THRESHOLD)
    return NoiseModel(scales, threshold * median, _MAX_ROBUST_ERROR * median)


NOISE_ESTIMATORS: dict[str, NoiseEstimator] = {
    "auto": _fit_auto_noise,
    "squared": fit_uniform_noise,
    "absolute": partial(_fit_huber_noise, threshold=0.1),
    "huber": partial(_fit_huber_noise, threshold=2.0),
    "relative": _fit_relative_noise,
}
"""By the parameter `loss`. Each fits a noise model to the residuals of some predictions."""
