"""The base of the regression tasks: squared errors of teams, and refinement of their members."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.compiler.rows import LANES
from ..gp_agents.evolution.optimizer import Generation, Optimizer, Proposal
from ..gp_agents.evolution.task import Task
from ..gp_agents.expressions.cooperation import Cooperation, compute_mean
from ..gp_agents.expressions.evaluator import evaluate_blocks
from ..gp_agents.genome.teams import Teams
from ..gp_agents.genome.trees import Forest
from ..gp_agents.optimizers.least_squares.levenberg_marquardt import Sample
from .refinement.refiner import Refiner
from .settings import RegressionSettings

MAX_TUNING_ROWS = 100_000
_VALUES_PER_GROUP = 2**19
_OUTVOTED_WEIGHT = 0.1


class RegressionTask(Task[RegressionSettings]):
    """`work` counts node-rows in scoring; tuning is not counted."""

    cooperation: Cooperation
    box: Array
    """(inputs, 2): where poles are forbidden."""

    @abstractmethod
    def get_sample(self, cases: Array) -> Sample: ...

    def _evaluate_members(self, forest: Forest, members: Array, sample: Sample) -> Array:
        """Indexed by member, team and row. A tree that is in several teams runs once."""
        indices, inverse = members.T.ravel(), slice(None)
        if np.bincount(indices).max() > 1:
            indices, inverse = np.unique(indices, return_inverse=True)  # type: ignore[assignment]
        outputs = evaluate_blocks(forest, indices, sample.blocks, self.jobs)
        self.work += int(forest.sizes[indices].sum()) * int(np.count_nonzero(sample.weight))
        return outputs[inverse].reshape(*members.T.shape, -1)

    def _get_cut_feature(self, sample: Sample) -> Array:
        return sample.blocks[:, self.cooperation.feature].ravel()

    def iter_squared_errors(
        self, teams: Teams, sample: Sample, weighted: bool = False
    ) -> Iterator[Array]:
        """(teams, rows), a group of teams at a time so that memory stays bounded."""
        position = self._get_cut_feature(sample)
        for members in _split_teams(teams.members, sample):
            errors = self.cooperation.combine(
                self._evaluate_members(teams.trees, members, sample), position
            )
            with np.errstate(all="ignore"):
                errors -= sample.target
                if weighted:
                    errors *= sample.weight
                errors *= errors
            yield errors

    def make_optimizers(self) -> Sequence[Optimizer[Any]]:
        is_enabled = self.settings.tuning_steps or self.settings.forbid_poles
        return [LeastSquaresRefinement(self)] if is_enabled else []

    def _refine_teams(self, teams: Teams, cases: Array, seed: int) -> Forest:
        refiner = Refiner(teams.trees, self.primitives, self.settings, self.box, seed)
        sample = self.get_sample(cases).take(slice(MAX_TUNING_ROWS // LANES))
        members, work = teams.members, self.work
        # A member is tuned to complement its teammates only if they stay the same.
        if members.shape[1] == 1 or not self.settings.scheme.fixed_teammates:
            sample = Sample(sample.blocks, sample.target[None], sample.weight[None], sample.huber)
            refiner.refine(np.arange(len(refiner.padded)), sample, self.jobs)
            return refiner.to_forest()
        for group in _split_teams(members, sample):
            for slot in range(group.shape[1]):
                outputs = self._evaluate_members(refiner.padded, group, sample)
                member_sample = self._make_member_sample(slot, outputs, sample)
                refiner.refine(group[:, slot].copy(), member_sample, self.jobs)
        self.work = work
        return refiner.to_forest()

    def _make_member_sample(self, slot: int, outputs: Array, sample: Sample) -> Sample:
        """Return each team's targets and weights for member `slot`, with the others fixed."""
        target, weight = sample.target + np.zeros(outputs.shape[1:]), np.ones(outputs.shape[1:])
        others = np.delete(outputs, slot, axis=0)
        with np.errstate(all="ignore"):
            if self.cooperation.mechanism == "ranges":
                weight *= self.cooperation.find_owners(self._get_cut_feature(sample)) == slot
            elif self.cooperation.mechanism == "mean":
                target += len(others) * (target - compute_mean(others))
            else:
                # Full weight where the member is the median, or would be if it equaled the target.
                votes = [(others < value).sum(axis=0) for value in (target, outputs[slot])]
                middle = [abs(2 * below - len(others)) <= 1 for below in votes]
                weight = np.where(middle[0] | middle[1], 1.0, _OUTVOTED_WEIGHT)
        return Sample(sample.blocks, target, weight * sample.weight, sample.huber)


class LeastSquaresRefinement(Optimizer):
    """Replaces every tree with its refined version before it is scored."""

    def __init__(self, task: RegressionTask) -> None:
        self._refine_teams = task._refine_teams

    def ask(self, teams: Teams, generation: Generation) -> Proposal:
        seed = int(generation.rng.integers(2**63))
        return Proposal(self._refine_teams(teams, generation.cases, seed), in_place=True)


def _split_teams(members: Array, sample: Sample) -> Iterator[Array]:
    step = max(1, _VALUES_PER_GROUP // (members.shape[1] * len(sample.target)))
    return (members[first : first + step] for first in range(0, len(members), step))
