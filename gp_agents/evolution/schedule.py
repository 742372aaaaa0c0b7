"""The case schedule: the training cases of each generation, and the validation cases."""

from collections.abc import Sequence

import numpy as np

from ...core.arrays import Array
from ...core.streams import VALIDATION_SEEDS, Purpose, derive_seeds
from .setting_groups import CaseSettings

_MAX_EVALUATIONS = 50_000_000
_HARD_CASE_EVICTION_RATE = 0.1
"""The probability per generation of dropping a hard case, so that unsolvable ones expire."""


class Schedule:
    """Cases are indices below `n_cases`, or seeds if `n_cases` is None."""

    def __init__(
        self, settings: CaseSettings, n_cases: int | None, seed: int, population: int = 1
    ) -> None:
        self._settings, self._n_cases, self._seed = settings, n_cases, seed
        self._case_count = min(settings.cases, n_cases or settings.cases) or n_cases or 0
        if not self._case_count:
            raise ValueError("cases must be 1 or more, because this task has n_cases=None")
        if self._case_count * population > _MAX_EVALUATIONS:
            raise ValueError(
                f"population times cases is {self._case_count * population:,}; "
                f"the limit is {_MAX_EVALUATIONS:,}"
            )
        self._base_cases = self._draw_cases(0)

    def _draw_cases(self, generation: int) -> Array:
        if self._n_cases is None:
            indices = np.arange(generation * self._case_count, (generation + 1) * self._case_count)
            return derive_seeds(self._seed, Purpose.TRAINING, indices)
        settings = self._settings
        if (
            self._case_count == self._n_cases
            and settings.schedule != "active"
            and not settings.race
        ):
            return np.arange(self._case_count)
        rng = np.random.default_rng([self._seed, Purpose.TRAINING, generation])
        return rng.choice(self._n_cases, self._case_count, replace=False)

    def get_training_cases(self, generation: int, hard: Sequence[int] = ()) -> Array:
        settings = self._settings
        if settings.schedule == "fresh":
            fresh = self._draw_cases(generation)
            if not hard:
                return fresh
            # Hard cases follow the race's first round, which eliminates the worst teams.
            others, index = fresh[~np.isin(fresh, hard)], min(settings.race, default=0)
            return np.concatenate([others[:index], hard, others[index:]])
        if settings.schedule == "active":
            # Cho and Zhang's equations 5-9: a growing prefix of the shuffled base set.
            return self._base_cases[: settings.first_cases + settings.added_cases * generation]
        return self._base_cases

    def select_hard_cases(
        self, cases: Array, errors: Array, rng: np.random.Generator
    ) -> tuple[int, ...]:
        """Return the cases to repeat, so that rare failures keep their selection pressure."""
        if self._settings.schedule != "fresh" or not self._settings.hard_cases:
            return ()
        # The median error is used, as one team's failure would only favor its competitors.
        worst_first = cases[np.argsort(-np.sort(errors, axis=0)[len(errors) // 2], kind="stable")]
        kept = worst_first[rng.random(len(cases)) > _HARD_CASE_EVICTION_RATE]
        return tuple(kept[: self._settings.hard_cases].tolist())

    def get_validation_cases(self) -> Array:
        """Return the fixed cases on which teams of different generations are compared."""
        if self._n_cases is None and self._settings.validation_cases:
            return np.array(VALIDATION_SEEDS[: self._settings.validation_cases])
        if self._n_cases is None or self._case_count == self._n_cases:
            return self._base_cases
        return np.arange(self._n_cases) if self._settings.schedule == "fresh" else self._base_cases
