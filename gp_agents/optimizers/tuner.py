"""Tuning one team's constants on episodes, with MA-ES."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array
from ..genome.trees import Forest
from .constants import (
    InputSample,
    compute_jacobian,
    compute_outputs,
    find_trees,
    find_tunable,
    replace_constants,
)
from .matrix_adaptation import MatrixAdaptation
from .normalizer import Normalizer
from .simulator import PolicyShape, Simulator, draw_cases

CANDIDATE_COUNT = 24
SIGNAL_TO_NOISE = 2.0
_SAMPLE_ROWS, _MIN_AVERAGING_RATE = 256, 0.4
_MAX_ITERATION_STEPS = 30_000
"""Limits the cases per candidate under noise, in agent steps for all candidates."""
_MAX_SURVIVAL_DISCOUNT = 0.95
_DISCRETE_BIAS_SCALE = 0.25
"""The initial scale of an option's bias, relative to its weights. At 1, an option that is harmful
when taken at random, such as a lander's engine, is ruled out before its use is found."""
_NOISE_CHECK_INTERVAL = 6
"""Estimating the noise takes two cases, so at least two are played at this interval."""


@dataclass(eq=False)
class Tuner:
    origin: Forest
    """The team for genes of 0."""
    strategy: MatrixAdaptation
    normalizer: Normalizer
    average: Array
    """A moving average of `strategy.mean`, which has less noise."""
    output_scale: float
    """The magnitude of `origin`'s outputs, which is the unit of the genes."""
    case_count: float = 1.0
    """The cases per candidate, before rounding."""
    iteration: int = 0

    @classmethod
    def from_team(
        cls, team: Forest, step_size: float, sample: InputSample, shape: PolicyShape
    ) -> "Tuner":
        """`step_size` is about how far each gene initially moves its tree's output."""
        size, outputs = len(find_tunable(team)), np.nan_to_num(compute_outputs(team, sample.inputs))
        normalizer = Normalizer.from_size(size)
        normalizer = _add_sample(normalizer, team, sample, len(sample.inputs), shape)
        bias_scale = 1.0 if shape.has_continuous_action else _DISCRETE_BIAS_SCALE
        scales = np.where(normalizer.is_bias, bias_scale, 1)
        strategy = MatrixAdaptation.from_scales(scales, step_size)
        output_scale = float(np.clip(np.median(np.abs(outputs)), 1, 1e6))
        return cls(team, strategy, normalizer, np.zeros(size), output_scale)

    def _to_teams(self, genes: Array) -> Forest:
        indices = find_tunable(self.origin)
        trees = find_trees(self.origin, indices)
        deltas = self.normalizer.to_deltas(self.output_scale * genes, trees)
        return replace_constants(self.origin, indices, self.origin.nodes["value"][indices] + deltas)

    @property
    def team(self) -> Forest:
        """The current estimate of the best team."""
        return self._to_teams(self.average[None])

    def iterate(
        self,
        simulator: Simulator,
        rng: np.random.Generator,
        hard_cases: Sequence[int] = (),
        survival_reward: float = 0.0,
        signal_to_noise: float = SIGNAL_TO_NOISE,
    ) -> float:
        """Play one set of candidates and update the strategy. Return the mean steps per case.

        One of `hard_cases` joins the new cases, so that rare failures are sampled. Up to
        `survival_reward` per step is subtracted from the returns. The number of cases adapts
        towards the variance ratio `signal_to_noise`.
        """
        min_cases = 2 if self.iteration % _NOISE_CHECK_INTERVAL == 1 else 1
        cases = draw_cases(max(min_cases, round(self.case_count)), rng)
        if len(hard_cases):
            cases = np.append(cases, rng.choice(hard_cases))
        noise = rng.standard_normal((CANDIDATE_COUNT, len(self.average)))
        teams, shape = self._to_teams(self.strategy.ask(noise)), simulator.shape
        max_steps = simulator.get_max_steps(CANDIDATE_COUNT * len(cases))
        errors, lengths, steps = simulator.scorer.play_teams(teams, cases, max_steps, sampled=True)
        if survival_reward:
            errors = remove_survival_reward(errors, lengths, survival_reward)
        self.strategy.tell(noise, errors.mean(axis=1))
        self.iteration += 1
        rate = max(_MIN_AVERAGING_RATE, 2 / (self.iteration + 1))
        self.average = self.average + rate * (self.strategy.mean - self.average)
        if steps:
            sample = InputSample.from_steps(steps, self.origin, _SAMPLE_ROWS, rng)
            self.normalizer = _add_sample(self.normalizer, self.team, sample, lengths.sum(), shape)
        case_steps = max(1.0, float(lengths.mean()))
        if len(cases) > 1:
            max_cases = _MAX_ITERATION_STEPS / shape.agent_count / CANDIDATE_COUNT / case_steps
            # A geometric moving average, because a single estimate is noisy.
            estimate = _estimate_case_count(errors, signal_to_noise)
            self.case_count = max(1.0, min(max_cases, self.case_count**0.7 * estimate**0.3))
        return case_steps


def _add_sample(
    normalizer: Normalizer, team: Forest, sample: InputSample, step_count: int, shape: PolicyShape
) -> Normalizer:
    """Return `normalizer` with the Jacobian of `team` on `sample`, weighted as `step_count`."""
    if not len(indices := find_tunable(team)) or not len(sample.inputs):
        return normalizer
    jacobian = compute_jacobian(team, indices, sample.inputs)
    mask = sample.find_active(find_trees(team, indices), shape)
    return normalizer.add_rows(jacobian, mask, step_count / len(sample.inputs))


def remove_survival_reward(errors: Array, lengths: Array, survival_reward: float) -> Array:
    """Return `errors` without the survival reward, as in Augmented Random Search (Mania et al.).

    Less than the marginal reward of a step is removed, or failing at once would be optimal.
    """
    if not np.ptp(lengths) or not np.isfinite(errors).all():
        return errors
    marginal_reward = -np.polyfit(lengths.ravel(), errors.ravel(), 1)[0]
    removed_reward = np.clip(_MAX_SURVIVAL_DISCOUNT * marginal_reward, 0, survival_reward)
    adjusted: Array = errors + removed_reward * lengths
    return adjusted


def _estimate_case_count(errors: Array, signal_to_noise: float) -> float:
    """Return the cases at which the candidates' variance is `signal_to_noise` times the noise's."""
    case_count: int = errors.shape[1]
    if not np.isfinite(errors).all() or not np.ptp(errors, axis=0).any():
        return case_count
    # Ranks within each case, since cases differ in difficulty and errors have outliers.
    ranks = np.sign(errors[:, None] - errors).sum(axis=1)
    noise = float(ranks.var(axis=1, ddof=1).mean())
    signal = float(ranks.mean(axis=1).var()) - noise / case_count
    estimate = signal_to_noise * noise / signal if signal > 0 else math.inf
    return min(4 * case_count, max(0.25, estimate))
