"""Models that are linear in their constants: ridge regression, polynomials and log-linear laws."""

from collections.abc import Collection, Sequence

import numpy as np

from ...core.arrays import Array
from ...gp_agents.expressions.builtin import ADD, DIVIDE, EXP, LOG, MULTIPLY
from ...gp_agents.expressions.evaluator import evaluate_tree
from ...gp_agents.genome.building import (
    make_call,
    make_chain,
    make_constant,
    make_input,
    substitute_inputs,
)
from ...gp_agents.genome.trees import Tree
from ..dataset import Dataset, compute_mean_and_std
from ..scaling import Scaler
from ..selection.noise import NoiseModel

_RIDGE_FRACTIONS = (1e-11, 1e-5, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.25, 0.5, 1.0)
_BASE_RIDGE = 0.03
_HUBER_ITERATIONS = 12
_STEPWISE_ROWS, _MAX_TERMS, _TRIAL_TERMS = 2000, 20, 30
_STEPWISE_PATIENCE = 2
"""Forward selection ends after this many consecutive insignificant terms."""
_MIN_TERM_GAIN, _FEATURE_CHOICE_COST = 2.0, 1.5
_TINY = 1e-300

_Monomial = tuple[int, ...]


def _make_polynomial(terms: list[_Monomial], coefficients: Array) -> Tree:
    """`terms[0]` is the intercept, which is written last."""
    trees = [
        make_chain(MULTIPLY, [make_constant(coefficient), *map(make_input, term)])
        for term, coefficient in zip(terms, coefficients.tolist(), strict=True)
    ]
    return make_chain(ADD, [*trees[1:], trees[0]])


def fit_ridge(data: Dataset, scaler: Scaler, noise: NoiseModel) -> tuple[Tree, Array]:
    """Return the ridge regression with the lowest leave-one-out loss, and its left-out errors."""
    table = scaler.scale_table(data.table)[:, : len(data.names)]
    target, scales = scaler.scale_target(data.target), noise.scales / noise.scales.max()
    # With few rows, leave-one-out can favor far too much shrinkage, so that is bounded.
    max_ridge = min(1.0, _BASE_RIDGE + table.shape[1] / data.effective_rows / 2)
    weights = scales**2
    for _ in range(1 if noise.huber == np.inf else _HUBER_ITERATIONS):
        weights = weights / weights.sum()
        means, mean, roots = weights @ table, weights @ target, np.sqrt(weights)
        left, values, right = np.linalg.svd((table - means) * roots[:, None], full_matrices=False)
        projected, fits = left.T @ ((target - mean) * roots), []
        for ridge in np.multiply(_RIDGE_FRACTIONS, max_ridge * ((values**2).mean() + 1e-30)):
            slopes = right.T @ (projected * values / (values**2 + ridge))
            leverages = weights + left**2 @ (values**2 / (values**2 + ridge))
            residuals = (target - mean - (table - means) @ slopes) * scaler.target_scale
            errors = residuals / np.maximum(1 - leverages / data.observation_counts, 1e-14)
            fits.append((noise.compute_loss(errors), -ridge, slopes, residuals, errors))
        _, _, slopes, residuals, errors = min(fits, key=lambda fit: fit[:2])
        weights = scales**2 * np.fmin(noise.huber / np.abs(residuals * noise.scales), 1)
    terms = [(), *((index,) for index in range(len(slopes)))]
    tree = _make_polynomial(terms, np.append(mean - means @ slopes, slopes))
    return scaler.unscale_tree(tree), errors


def _select_forward(
    table: Array, target: Array, scales: Array, features: Sequence[int], degree: int
) -> list[Tree]:
    """Return polynomials in `features` of 0, 1, 2, ... terms, each with the best term added.

    A new term is a feature, alone or times another feature or an earlier term. So a product of two
    features is found even if neither has an effect alone.
    """

    def compute_columns(terms: list[_Monomial]) -> Array:
        return np.array([table[:, list(term)].prod(axis=1) * scales for term in terms]).T

    terms: list[_Monomial] = [()]
    linear_terms: list[_Monomial] = [(feature,) for feature in features]
    trees, inputs, stall_count, row_count = [], table[:, features], 0, len(table)
    while True:
        design = compute_columns(terms)
        coefficients = np.linalg.lstsq(design, target * scales)[0]
        trees.append(_make_polynomial(terms, coefficients))
        residuals = target * scales - design @ coefficients
        if stall_count == _STEPWISE_PATIENCE or len(terms) > min(_MAX_TERMS, row_count // 2):
            return trees
        trials = list(linear_terms)
        if degree > 1:
            prefixes = linear_terms + [term for term in terms if 1 < len(term) < degree]
            factors = compute_columns(prefixes).T
            estimates = ((factors * residuals) @ inputs) ** 2 / (factors**2 @ inputs**2 + _TINY)
            for index in np.argsort(-estimates, axis=None, kind="stable")[:_TRIAL_TERMS].tolist():
                prefix, last = divmod(index, len(features))
                trials.append(tuple(sorted((*prefixes[prefix], features[last]))))
        columns, basis = compute_columns(trials), np.linalg.qr(design)[0]
        squared_norms = (columns**2).sum(axis=0)
        columns -= basis @ (basis.T @ columns)
        gains = (residuals @ columns) ** 2
        gains /= (columns**2).sum(axis=0) + 1e-10 * squared_norms + _TINY
        # The F statistic, less the expected maximum over so many useless terms.
        gains *= (row_count - len(terms)) / (residuals @ residuals + 1e-20 * row_count)
        gains -= [len(term) * (1 + _FEATURE_CHOICE_COST * np.log(len(features))) for term in trials]
        terms.append(trials[int(gains.argmax())])
        stall_count = 0 if gains.max() > _MIN_TERM_GAIN else stall_count + 1


def propose_polynomials(
    data: Dataset, scaler: Scaler, noise: NoiseModel, features: Sequence[int], degree: int
) -> list[Tree]:
    """Return the path of forward selection, smallest first."""
    data = data.take_rows(_STEPWISE_ROWS)
    table, target = scaler.scale_table(data.table), scaler.scale_target(data.target)
    scales = noise.scales[: len(data)] / noise.scales[: len(data)].max()
    return [*map(scaler.unscale_tree, _select_forward(table, target, scales, features, degree))]


def propose_log_linear(data: Dataset, features: Sequence[int], ops: Collection[int]) -> list[Tree]:
    """Regress log|y| on each x, log|x| and 1 / x, if y has one sign.

    This needs no starting values, so it finds exponentials and powers that span many decades.
    """
    data, sign = data.take_rows(_STEPWISE_ROWS), float(np.sign(data.target[0]))
    if EXP not in ops or not (sign * data.target > 0).all():
        return []
    inputs = []
    for feature in features:
        column, tree = data.table[:, feature], make_input(feature)
        inputs.append(tree)
        if column.min() > 0 or column.max() < 0:
            transforms = make_call(LOG, tree), make_call(DIVIDE, make_constant(1.0), tree)
            inputs += [transform for transform in transforms if transform["op"][0] in ops]
    table = np.array([evaluate_tree(tree, data.blocks)[: len(data)] for tree in inputs]).T
    if not np.isfinite(table).all():
        return []
    norms = [np.hypot(*compute_mean_and_std(column)) or 1.0 for column in table.T]
    inputs = [
        make_call(MULTIPLY, make_constant(1 / n), t) for n, t in zip(norms, inputs, strict=True)
    ]
    logs, scales = np.log(sign * data.target), np.sqrt(data.weights)
    path = _select_forward(table / norms, logs, scales, range(len(inputs)), 1)
    exponent = substitute_inputs(path[max(0, len(path) - 1 - _STEPWISE_PATIENCE)], inputs)
    return [make_call(MULTIPLY, make_constant(sign), make_call(EXP, exponent))]
