"""The last step of a tuned run: selecting a team on new cases, and zeroing its weights."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...core.arrays import Array
from ..evolution.pruner import prune
from ..expressions.simplify import simplify_expression
from ..genome.trees import Forest
from .constants import InputSample, compute_outputs, find_tunable, replace_constants
from .saliency import QuadraticModel
from .simulator import Simulator, draw_cases
from .tuner import CANDIDATE_COUNT, Tuner

_TESTS_PER_BUDGET = 20
"""A test, which plays one team on all test cases, is the unit of the budget."""
_INITIAL_PRUNE_FRACTION = 0.3
"""The fraction of the constants that one edit zeroes. It halves after each rejected edit."""
_RETUNING_STEP_SIZE, _RETUNING_TESTS, _RESERVED_TESTS = 0.05, 3, 6
_SAMPLE_ROWS, _MIN_CASES, _MAX_CASES = 2048, 4, 300
_MAX_ROUNDING_ERROR = 0.005
_MAX_LOSS_STANDARD_ERRORS = 0.7
"""Below 1, because a single new failure among the cases amounts to 1 standard error."""
_MIN_NODES = 12
"""A team of this size is readable, and any edit risks a failure that is too rare for the test."""
_RIDGE = 1e-6


class _TestResult(NamedTuple):
    team: Forest
    errors: Array
    """On the test cases; only on the first few, if those were enough to reject the team."""
    sample: InputSample

    @property
    def error(self) -> float:
        return float(np.nan_to_num(self.errors.mean(), nan=np.inf))


def zero_constants(team: Forest, count: int, hessian: Array) -> Forest:
    """Zero the `count` nonzero constants of lowest saliency, and adjust the others."""
    indices, scales = find_tunable(team), np.sqrt(np.diag(hessian))
    scales[scales == 0] = 1e-150  # such a constant has no effect, so it is zeroed first
    inverse = np.linalg.inv(hessian / scales / scales[:, None] + _RIDGE * np.eye(len(indices)))
    model = QuadraticModel(team.nodes["value"][indices], scales, inverse)
    for _ in range(min(len(indices), count + int((model.values == 0).sum()))):
        saliency = np.where(model.is_free, np.abs(model.values) / model.deviations, np.inf)
        model.fix_constant(int(saliency.argmin()), 0.0)
    return replace_constants(team, indices, model.values[None])


class ConstantPruning:
    """The edits and the acceptance test for `prune`. All teams are tested on the same cases."""

    def __init__(
        self,
        simulator: Simulator,
        compute_hessian: Callable[[Forest, InputSample], Array],
        budget: float,
        rng: np.random.Generator,
    ) -> None:
        """`budget` is in env steps."""
        self._simulator, self._compute_hessian, self._rng = simulator, compute_hessian, rng
        self._work_limit, self._prune_fraction = (
            simulator.task.work + budget,
            _INITIAL_PRUNE_FRACTION,
        )
        statistics, profile = simulator.statistics, simulator.profile
        self._case_steps = simulator.scorer.case_steps = float(statistics["best_case_steps"])
        self._tolerance = 0.0 if statistics["best_is_constant"] else simulator.tolerance / 2
        """The error that may be added for each halving of the size."""
        # After a bad edit, an episode may never terminate.
        horizon = 2 * max(profile.get_horizon(simulator.task.work), profile.full_length)
        simulator.horizon = min(horizon, profile.time_limit or horizon)
        self._cases = self._draw_test_cases(budget / _TESTS_PER_BUDGET)

    def generate_teams(
        self, candidates: Sequence[Forest], lookup: Forest | None
    ) -> Iterator[Forest]:
        """Yield the best of `candidates`, then its pruned versions, unless it is `lookup`."""
        if self._count_remaining_tests() < len(candidates):
            return
        results = [self._test_team(candidates[0])]
        results += [self._test_team(team, results[0]) for team in candidates[1:]]
        complete = [result for result in results if len(result.errors) == len(self._cases)]
        self._best = min(complete, key=lambda result: result.error)
        if not np.isfinite(self._best.errors).all():
            return
        acceptable = filter(self._is_acceptable, complete)
        selected = min(acceptable, key=lambda result: (len(result.team.nodes), result.error))
        if lookup and np.array_equal(selected.team.nodes, lookup.nodes):
            yield selected.team
            return
        for current in prune(selected, self._generate_pruned_teams, self._try_pruned_team):
            yield current.team
        yield from self._tune_result(current)

    def _draw_test_cases(self, steps: float) -> Array:
        return draw_cases(int(np.clip(steps / self._case_steps, _MIN_CASES, _MAX_CASES)), self._rng)

    def _count_remaining_tests(self) -> float:
        return (self._work_limit - self._simulator.task.work) / (
            len(self._cases) * self._case_steps
        )

    def _test_team(self, team: Forest, baseline: _TestResult | None = None) -> _TestResult:
        """Play the test cases, and stop early if `team` is clearly worse than `baseline`."""
        scorer, horizon, cases = self._simulator.scorer, self._simulator.horizon, self._cases
        count = max(_MIN_CASES, len(cases) // 5) if baseline else len(cases)
        (errors,), _, steps = scorer.play_teams(team, cases[:count], horizon, sampled=True)
        assert steps is not None
        sample = InputSample.from_steps(steps, team, _SAMPLE_ROWS, self._rng)
        result = _TestResult(team, errors, sample)
        if baseline and count < len(cases):
            excess, standard_error = self._compute_excess_loss(result, baseline)
            if excess <= 3 * standard_error:
                errors = np.append(errors, scorer.play_teams(team, cases[count:], horizon).errors)
        return result._replace(errors=errors)

    def _compute_excess_loss(
        self, result: _TestResult, baseline: _TestResult
    ) -> tuple[float, float]:
        """Return the mean loss beyond what the smaller size justifies, and its standard error."""
        with np.errstate(all="ignore"):
            losses = result.errors - baseline.errors[: len(result.errors)]
            halvings = max(0.0, math.log2(len(baseline.team.nodes) / len(result.team.nodes)))
            excess = losses.mean() - self._tolerance * halvings
            return excess, losses.std(ddof=1) / math.sqrt(len(losses))

    def _is_acceptable(self, result: _TestResult) -> bool:
        excess, standard_error = self._compute_excess_loss(result, self._best)
        limit = np.clip(self._tolerance, _MAX_LOSS_STANDARD_ERRORS * standard_error, standard_error)
        return len(result.errors) == len(self._cases) and excess <= limit

    def _generate_pruned_teams(self, current: _TestResult) -> Iterator[Forest]:
        team, indices = current.team, find_tunable(current.team)
        if len(team.nodes) <= _MIN_NODES or not len(indices):
            return
        hessian = self._compute_hessian(team, current.sample)
        while self._count_remaining_tests() > _RESERVED_TESTS:
            nonzero_count = np.count_nonzero(team.nodes["value"][indices])
            count = int(self._prune_fraction * nonzero_count + 0.9)
            pruned = self._simplify_team(zero_constants(team, count, hessian), current.sample)
            if len(pruned.nodes) < len(team.nodes):
                yield pruned
            if count <= 1:
                return
            self._prune_fraction /= 2

    def _try_pruned_team(self, _: _TestResult, team: Forest) -> _TestResult | None:
        result = self._test_team(team, self._best)
        if not self._is_acceptable(result):
            result = self._retune_team(result, _RETUNING_TESTS, self._best)
        if not self._is_acceptable(result):
            return None
        self._best = min(self._best, result, key=lambda item: item.error)
        return result

    def _tune_result(self, current: _TestResult) -> Iterator[Forest]:
        """Spend the remaining budget on the few remaining constants, which converge quickly."""
        if not self._tolerance or not len(find_tunable(current.team)):
            return
        if self._count_remaining_tests() > 8:  # a longer test detects rarer failures
            self._cases = self._draw_test_cases((self._work_limit - self._simulator.task.work) / 4)
            current = self._test_team(current.team)
        tuned = self._retune_team(current, self._count_remaining_tests() - 2, current)
        if len(tuned.errors) == len(self._cases) and tuned.error < current.error:
            yield tuned.team

    def _retune_team(
        self, result: _TestResult, test_count: float, baseline: _TestResult
    ) -> _TestResult:
        """Tune `result.team` for as many env steps as `test_count` tests take, and test it."""
        simulator, case_count = self._simulator, test_count * len(self._cases)
        if case_count < 2 * CANDIDATE_COUNT or not len(find_tunable(result.team)):
            return result
        low, high = np.quantile(result.errors, [0.25, 0.75], method="nearest")
        outliers = self._cases[np.flatnonzero(result.errors > high + 3 * (high - low))].tolist()
        step_size = _RETUNING_STEP_SIZE * (2 if outliers else 1)
        tuner = Tuner.from_team(result.team, step_size, result.sample, simulator.shape)
        end = simulator.task.work + (case_count - CANDIDATE_COUNT / 2) * self._case_steps
        while simulator.task.work < end:
            tuner.iterate(simulator, self._rng, outliers)
        return self._test_team(self._simplify_team(tuner.team, result.sample), baseline)

    def _simplify_team(self, team: Forest, sample: InputSample) -> Forest:
        """Remove zero terms, and round to the fewest digits that preserve the outputs."""
        ops = self._simulator.task.primitives.operators
        trees = [simplify_expression(tree, assume_finite=True, ops=ops) for tree in team]
        team = Forest.from_trees(trees)
        indices, exact = find_tunable(team), compute_outputs(team, sample.inputs)
        for digits in range(3, 10):
            values = [float(f"{value:.{digits}g}") for value in team.nodes["value"][indices]]
            rounded = replace_constants(team, indices, np.array([values]))
            with np.errstate(all="ignore"):
                change = np.abs(compute_outputs(rounded, sample.inputs) - exact).mean()
                if not change > _MAX_ROUNDING_ERROR * np.abs(exact).mean():
                    return rounded
        return team
