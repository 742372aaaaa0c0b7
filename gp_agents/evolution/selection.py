"""Parent selection. Candidates are sorted best first, and each method returns their ranks."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.compiler.jit import kernel
from ...core.serialization import get_function_name
from ...core.streams import draw_integer
from ..genome.operators import PARAMETERS
from .front import find_pareto_front
from .setting_groups import SelectionSettings

Generator = np.random.Generator


@dataclass(frozen=True, eq=False)
class Candidates:
    """The individuals that may become parents, best first.

    Attributes:
        fitness: Includes the size penalty. Lower is better, and infinity stands for NaN.
        errors: A row for each individual and a column for each case.
        sizes: The node count of each individual.
    """

    fitness: Array
    errors: Array
    sizes: Array

    def __len__(self) -> int:
        return len(self.fitness)

    def __repr__(self) -> str:
        return f"<Candidates: {len(self):,} individuals on {self.errors.shape[1]:,} cases>"


def select_by_truncation(
    candidate_count: int, count: int, fraction: float, rng: Generator
) -> Array:
    return rng.integers(max(1, round(candidate_count * fraction)), size=count)


def select_by_tournament(candidate_count: int, count: int, size: int, rng: Generator) -> Array:
    winners: Array = rng.integers(candidate_count, size=(size, count)).min(axis=0)
    return winners


def select_by_rank(candidate_count: int, count: int, rng: Generator) -> Array:
    """Stochastic remainder sampling (Soule): from 2 expected copies of the best to almost 0."""
    expected = np.arange(candidate_count, 0, -1) * (2 / candidate_count) * (count / candidate_count)
    copies = (expected + rng.random(candidate_count)).astype(np.int64)
    # The draws give about `count` copies; a random few are dropped or repeated to fit.
    return np.resize(rng.permutation(np.repeat(np.arange(candidate_count), copies)), count)


@kernel
def _run_lexicase(
    errors: Array, tolerances: Array, streams: Array, cases: Array, pool: Array, selected: Array
) -> None:
    stream = streams[0]
    for draw in range(len(selected)):
        pool_size = len(pool)
        for i in range(pool_size):
            pool[i] = i
        for step in range(len(cases)):
            swap = step + draw_integer(stream, len(cases) - step)
            cases[step], cases[swap] = cases[swap], cases[step]
            case_errors, min_error = errors[cases[step]], np.inf
            for i in range(pool_size):
                min_error = min(min_error, case_errors[pool[i]])
            threshold, kept_count = min_error + tolerances[cases[step]], 0
            for i in range(pool_size):
                pool[kept_count] = pool[i]
                kept_count += case_errors[pool[i]] <= threshold
            pool_size = kept_count
            if pool_size == 1:
                break
        selected[draw] = pool[draw_integer(stream, pool_size)]


def select_by_lexicase(errors: Array, count: int, rng: Generator) -> Array:
    """Epsilon lexicase, with each case's median absolute deviation as its epsilon."""
    by_case = np.minimum(errors.T, 1e300, order="C")
    middle = by_case.shape[1] // 2
    medians = np.partition(by_case, middle)[:, middle, None]
    tolerances = np.partition(np.abs(by_case - medians), middle)[:, middle].copy()
    # A record of `state` alone would make Numba warn that the longer ones are its subtypes.
    streams = np.zeros(1, PARAMETERS)
    streams["state"] = rng.integers(2**63)
    selected, pool = np.empty(count, np.int64), np.empty(len(errors), np.uint32)
    _run_lexicase(by_case, tolerances, streams, np.arange(len(by_case)), pool, selected)
    return selected


def select_parents(
    settings: SelectionSettings, candidates: Candidates, count: int, rng: Generator
) -> Array:
    """Return `count` ranks of `candidates`, by the method `settings.selection`."""
    if callable(settings.selection):
        return _apply_custom_selection(settings.selection, candidates, count, rng)
    if settings.selection == "truncation":
        return select_by_truncation(len(candidates), count, settings.truncation_share, rng)
    if settings.selection == "tournament":
        return select_by_tournament(len(candidates), count, settings.tournament_size, rng)
    if settings.selection == "rank":
        return select_by_rank(len(candidates), count, rng)
    return select_by_lexicase(candidates.errors, count, rng)


def _apply_custom_selection(
    function: Any, candidates: Candidates, count: int, rng: Generator
) -> Array:
    name = get_function_name(function)
    try:
        ranks = np.asarray(function(candidates, count, rng))
    except Exception as error:
        error.add_note(f"Raised by your selection {name}")
        raise
    if ranks.shape != (count,) or not is_index_array(ranks, len(candidates)):
        raise ValueError(
            f"your selection {name} must return {count} integers "
            f"from 0 to {len(candidates) - 1}, not {ranks.tolist()!r:.60}"
        )
    return ranks.astype(np.int64)


def select_parent_pairs(
    settings: SelectionSettings, candidates: Candidates, rng: Generator, min_elites: int = 0
) -> tuple[Array, Array]:
    """Return the ranks of each child's parent and mate. An elite has the mate -1."""
    elite_count = max(settings.elites, min_elites)
    elites = np.arange(min(elite_count, len(candidates), settings.population - 1))
    front = elites[:0]
    if settings.front_share:
        error = candidates.fitness - settings.size_penalty * candidates.sizes
        front = find_pareto_front(candidates.sizes, error)
        elites = np.union1d(elites, front)[: max(len(elites), settings.population // 2)]
    child_count = settings.population - len(elites)
    parent_count = child_count + child_count % 2
    preselected = np.zeros(min(settings.best_copies, parent_count // 2), np.int64)
    if len(front):
        count = round(settings.front_share * (parent_count - len(preselected)))
        preselected = np.concatenate([preselected, rng.choice(front, count)])
    ranks = preselected
    if len(preselected) < parent_count:
        selected = select_parents(settings, candidates, parent_count - len(ranks), rng)
        ranks = np.concatenate([ranks, selected])
    if len(preselected):
        ranks = rng.permutation(ranks)
    mates = ranks.reshape(-1, 2)[:, ::-1].ravel()
    return (
        np.concatenate([elites, ranks[:child_count]]),
        np.concatenate([np.full(len(elites), -1), mates[:child_count]]),
    )


def is_index_array(indices: Array, length: int) -> bool:
    """Return whether `indices` is a non-empty 1-D array of integers in `range(length)`."""
    if indices.ndim != 1 or indices.dtype.kind not in "iu" or not len(indices):
        return False
    return bool(indices.min() >= 0 and indices.max() < length)
