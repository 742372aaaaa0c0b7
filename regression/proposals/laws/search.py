"""The law search: mutate the best forms, fit the results, and round the promising ones."""

import math
import random
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from ....core.arrays import Array
from ....core.compiler.rows import to_row_blocks
from ....gp_agents.evolution.front import find_pareto_front
from ....gp_agents.evolution.optimizer import Generation, Optimizer, Proposal
from ....gp_agents.evolution.state import HistoryRow
from ....gp_agents.expressions.algebra import Algebra
from ....gp_agents.expressions.builtin import BUILTINS, SQRT
from ....gp_agents.expressions.cooperation import Cooperation
from ....gp_agents.expressions.evaluator import evaluate_tree
from ....gp_agents.expressions.factoring import factor_sum
from ....gp_agents.expressions.writing import write_tree
from ....gp_agents.genome.teams import Teams
from ....gp_agents.genome.trees import MAX_NODES, Forest, Tree
from ...dataset import Dataset, compute_mean_and_std
from ...formulas.cleaning import supports_real_powers, uses_only_operators
from ...formulas.rounding import mask_adjustable_constants
from ...options import FitOptions
from ...scaling import Scaler
from ...selection.criterion import EXACT_LOSS, get_exact_loss
from ...selection.noise import NOISE_ESTIMATORS, NoiseModel, compute_robust_rms
from ...settings import RegressionSettings
from ..evolved import TableRegression
from .fitting import FormBatch, convert_to_sum, round_exponents
from .forms import Mutator, Term, compute_complexity, get_structure

# New forms are screened on few rows, the best are fitted on more, and rounded on the most.
_SCREENING_ROWS, _FITTING_ROWS, _ROUNDING_ROWS = 120, 400, 2000
_SCREENING_EFFORT, _FITTING_EFFORT = (12, 0.01), (40, 2e-3)
"""The steps and the tolerance of Levenberg-Marquardt."""
_MAX_OFFSPRING, _FIRST_ROUND_FACTOR = 400, 3
_MAX_COMPLEXITY = 11
_MIN_LOG_RANGE = 0.01
_TOP_FRACTION, _TOP_SURVIVORS, _OTHER_SURVIVORS = 1 / 8, 6, 2
_PARENT_FORMS, _PARENT_LAWS, _SECONDARY_PARENT_WEIGHT, _MIN_COMPLEXITY_GAIN = 5, 3, 0.3, 0.05
_ROUNDING_CANDIDATES, _ROUNDING_SCORE_MARGIN, _ROUNDINGS_PER_ROUND = 30, 1.0, 4
_FORM_PENALTY, _LAW_PENALTY = 6, 2.5
"""In total deviance: for a unit of complexity (plus 1 for each exponent), and for a node."""
_MIN_GAIN, _NOISE_UPDATE_GAIN = 0.02, 0.3
_ROUGH_LOSS, _NOISELESS_LOSS = 0.03, 2e-5
_MAX_STALL_ROUNDS, _MAX_ROUGH_STALL_ROUNDS = 12, 5
_SHORT_LAW_NODES, _NODES_PER_EXTRA_ROUND = 10, 3
"""An exact law above this size may have a shorter form, so the search continues for some rounds."""
_ROUNDS_PER_RESTART = 25
_EXACT_PROGRESS = -1000


class _ScoredForm(NamedTuple):
    score: float
    form: Term


class _Law(NamedTuple):
    score: float
    form: Term
    tree: Tree
    is_exact: bool


def _find_law_front(laws: Sequence[_Law]) -> list[_Law]:
    """Return the Pareto front of size and score, the best score first."""
    sizes, scores = [len(law.tree) for law in laws], [law.score for law in laws]
    return [laws[i] for i in find_pareto_front(np.array(sizes), np.array(scores))[::-1]]


class LawSearch(Optimizer):
    """Each `ask` runs one round over `features`, and proposes the best law in the data's units."""

    def __init__(
        self, data: Dataset, features: Sequence[int], algebra: Algebra, options: FitOptions
    ) -> None:
        self._data = data = data.take_rows(_ROUNDING_ROWS)
        self._algebra, self.options = algebra, options
        logs, signed = {}, {}
        for feature in features:
            column = data.table[:, feature]
            has_one_sign = column.min() > 0 or column.max() < 0
            if has_one_sign and np.ptp(values := np.log(np.abs(column))) > _MIN_LOG_RANGE:
                scale = math.copysign(math.exp(values.mean()), column[0])
                logs[feature, scale] = values - values.mean()
            elif column.min() < column.max():
                scale = math.hypot(*compute_mean_and_std(column))
                signed[feature, scale] = column / scale
        self._inputs, self._log_count = [*logs, *signed], len(logs)
        self._table = np.array([*logs.values(), *signed.values()]).reshape(-1, len(data)).T
        self._target_scale = float(np.abs(data.target).max()) or 1.0
        centers = np.log([abs(scale) for _, scale in logs])
        signed_inputs, log_table = range(len(logs), len(self._inputs)), self._table[:, : len(logs)]
        self._mutator = Mutator(log_table, centers, signed_inputs, algebra.ops, data.seed)
        self._random = random.Random(data.seed + 1)
        self._laws: list[_Law] = []
        self._earlier_laws: list[_Law] = []
        self._round_index = 0
        self._restarts_left = (options.settings.generations - 1) // _ROUNDS_PER_RESTART
        self.is_finished = not self._inputs or len(data) < len(logs) + 3

    def list_laws(self) -> list[Tree]:
        """Return the laws found so far, the best first."""
        return [law.tree for law in _find_law_front(self._earlier_laws + self._laws)]

    def ask(self, teams: Teams, generation: Generation) -> Proposal | None:
        if not self._round_index:
            self._restart()
        if not self._is_converged:
            self._run_round()
        if self._is_converged or self._round_index == _ROUNDS_PER_RESTART:
            # A law is found early or never, so on noiseless data a restart is worthwhile.
            is_noisy = self._compute_progress() > math.log(_NOISELESS_LOSS)
            self.is_finished = self._is_exact or is_noisy or not self._restarts_left
            self._round_index, self._restarts_left = 0, self._restarts_left - 1
        laws = self.list_laws()
        return Proposal(Forest.from_trees(laws[:1])) if laws else None

    def _restart(self) -> None:
        self._earlier_laws += self._laws
        self._forms: dict[tuple[Any, ...], _ScoredForm] = {}
        self._laws, self._stall_count = [], 0
        root = self._fit_power_law()
        self._update_noise(root)
        self._add_forms([root])
        self._round_best_forms()

    def _run_round(self) -> None:
        is_first, before = not self._round_index, self._compute_progress()
        count = min(2 * self.options.settings.population, _MAX_OFFSPRING)
        count *= _FIRST_ROUND_FACTOR if is_first else 1
        forms = map(self._mutator.mutate, self._random.choices(*self._list_parents(), k=count))
        self._add_forms(
            self._screen_forms([f for f in forms if compute_complexity(f) <= _MAX_COMPLEXITY])
        )
        self._round_best_forms()
        gain = before - self._compute_progress()
        self._stall_count = 0 if gain > _MIN_GAIN else self._stall_count + 1
        self._round_index += 1
        if (is_first or gain > _NOISE_UPDATE_GAIN) and self._forms and not self._is_exact:
            self._update_noise(min(self._forms.values(), key=lambda entry: entry.score).form)

    @property
    def _is_exact(self) -> bool:
        return bool(self._laws) and self._laws[0].is_exact

    @property
    def _is_converged(self) -> bool:
        if self._is_exact:
            extra_nodes = len(self._laws[0].tree) - _SHORT_LAW_NODES
            return (
                not self._round_index or self._stall_count >= extra_nodes / _NODES_PER_EXTRA_ROUND
            )
        is_rough = self._compute_progress() >= math.log(_ROUGH_LOSS)
        return not self._forms or self._stall_count >= (
            _MAX_ROUGH_STALL_ROUNDS if is_rough else _MAX_STALL_ROUNDS
        )

    def _compute_progress(self) -> float:
        """Return the best score or, once a law is exact, a lower value that falls with its size."""
        if self._is_exact:
            return _EXACT_PROGRESS + len(self._laws[0].tree)
        scores = [entry.score for entry in self._forms.values()] + [x.score for x in self._laws]
        return min(scores, default=math.inf)

    def _fit_power_law(self) -> Term:
        """Fit a single product by linear regression on the logarithms."""
        target = self._data.target / self._target_scale
        design = np.column_stack([np.ones(len(target)), self._table[:, : self._log_count]])
        solution = np.linalg.lstsq(design[target != 0], np.log(np.abs(target[target != 0])))[0]
        return Term(
            math.copysign(np.exp(solution[0]), np.median(target)), (*solution[1:].tolist(),)
        )

    def _update_noise(self, form: Term) -> None:
        """Fit the noise model to the residuals of `form`, and rescore the best forms and laws."""
        data, tree = self._data, FormBatch.from_forms([form]).trees[0]
        predictions = (
            evaluate_tree(tree, to_row_blocks(self._table))[: len(data)] * self._target_scale
        )
        if not np.isfinite(predictions).all():
            predictions = np.full(len(data), np.median(data.target))
        scales, huber, *_ = NOISE_ESTIMATORS[self.options.loss](data, predictions)
        noise = NoiseModel(scales * self._target_scale, huber)
        self._screening_sample, self._fitting_sample, self._rounding_sample = (
            noise.make_sample(self._table[:row_count], data.target / self._target_scale)
            for row_count in (_SCREENING_ROWS, _FITTING_ROWS, _ROUNDING_ROWS)
        )
        self._is_precise = (
            compute_robust_rms((data.target - predictions) * scales) ** 2 < _ROUGH_LOSS
        )
        forms, self._forms = self._list_parents()[0], {}
        self._add_forms(forms)
        laws, self._laws = self._laws, []
        self._scores_when_rounded: dict[tuple[Any, ...], float] = {}
        for law in laws[:_PARENT_LAWS]:
            self._add_law(law.form)

    def _score_forms(self, losses: Array, forms: Sequence[Term], max_rows: int) -> Array:
        row_count = min(max_rows, len(self._data))
        complexities = np.array([compute_complexity(form) for form in forms])
        penalties = (self._log_count + _FORM_PENALTY) / row_count * complexities
        scores: Array = np.log(losses / row_count + EXACT_LOSS**1.5) + penalties
        return scores

    def _screen_forms(self, forms: list[Term]) -> list[Term]:
        """Return the best few structures of each complexity, after a short fit."""
        if not forms:
            return []
        batch = FormBatch.from_forms(forms)
        batch.fit_scale(self._screening_sample)
        losses = batch.fit(self._screening_sample, *_SCREENING_EFFORT, self.options.jobs)
        scores = self._score_forms(losses, forms, _SCREENING_ROWS)
        survivors: dict[int, dict[tuple[Any, ...], Term]] = {}
        for rank, index in enumerate(np.argsort(scores, kind="stable").tolist()):
            group = survivors.setdefault(compute_complexity(forms[index]), {})
            limit = _TOP_SURVIVORS if rank < _TOP_FRACTION * len(forms) else _OTHER_SURVIVORS
            if len(group) < limit and scores[index] < np.inf:
                group.setdefault(get_structure(forms[index]), batch.get_form(index))
        return [form for group in survivors.values() for form in group.values()]

    def _add_forms(self, forms: list[Term]) -> None:
        """Fit `forms`, and keep the best of each structure."""
        if not forms:
            return
        batch = FormBatch.from_forms(forms)
        losses = batch.fit(self._fitting_sample, *_FITTING_EFFORT, self.options.jobs)
        for index, score in enumerate(self._score_forms(losses, forms, _FITTING_ROWS).tolist()):
            structure = get_structure(forms[index])
            if score < (self._forms[structure].score if structure in self._forms else math.inf):
                self._forms[structure] = _ScoredForm(score, batch.get_form(index))

    def _list_parents(self) -> tuple[list[Term], list[float]]:
        """Return the best few forms of each complexity and the best laws, and their weights."""
        groups: dict[int, list[_ScoredForm]] = {}
        for entry in sorted(self._forms.values(), key=lambda entry: entry.score):
            groups.setdefault(compute_complexity(entry.form), []).append(entry)
        forms, weights, best_score = [], [], math.inf
        for complexity, group in sorted(groups.items()):
            is_on_front = group[0].score < best_score - _MIN_COMPLEXITY_GAIN
            weight = (1.0 if is_on_front else _SECONDARY_PARENT_WEIGHT) / (1 + complexity / 4)
            best_score = min(best_score, group[0].score)
            for rank, entry in enumerate(group[:_PARENT_FORMS], start=1):
                forms.append(entry.form)
                weights.append(weight / rank)
        laws = [law.form for law in self._laws[:_PARENT_LAWS]]
        return forms + laws, weights + [_SECONDARY_PARENT_WEIGHT] * len(laws)

    def _round_best_forms(self) -> None:
        """Under noise several forms fit equally well, and only rounding shows the simplest."""
        ranked = sorted(self._forms.items(), key=lambda item: item[1].score)
        pending = [
            (structure, entry)
            for structure, entry in ranked[:_ROUNDING_CANDIDATES]
            if entry.score < self._scores_when_rounded.get(structure, math.inf) - _MIN_GAIN
            and entry.score < max(ranked[0][1].score + _ROUNDING_SCORE_MARGIN, math.log(EXACT_LOSS))
        ]
        for structure, entry in pending[: _ROUNDINGS_PER_ROUND if self._is_precise else 1]:
            self._scores_when_rounded[structure] = entry.score
            self._add_law(entry.form)

    def _add_law(self, form: Term) -> None:
        """Round the exponents of `form`, and keep the result if it is on the front."""
        ops, rows = self._algebra.ops, self._data.effective_rows
        for round_all in (True, False) if supports_real_powers(ops) else (True,):
            law, loss = round_exponents(form, self._rounding_sample, rows, SQRT in ops, round_all)
            loss /= len(self._data)
            with suppress(ArithmeticError):
                unscaled = law._replace(coefficient=law.coefficient * self._target_scale)
                formula = convert_to_sum(unscaled, self._inputs, self._algebra)
                tree = write_tree(factor_sum(formula, self._algebra))
                if np.isfinite([loss, *tree["value"]]).all() and uses_only_operators(tree, ops):
                    length = len(tree) + 2 * int(mask_adjustable_constants(tree).sum())
                    is_exact = loss < get_exact_loss(tree)
                    floor = EXACT_LOSS / 100 if is_exact else EXACT_LOSS
                    score = math.log(max(loss, floor)) + _LAW_PENALTY * length / rows
                    self._laws = _find_law_front([*self._laws, _Law(score, law, tree, is_exact)])
            if loss < EXACT_LOSS:
                return


class LawTask(TableRegression):
    """Runs `search` in the evolution loop, in the data's units and without breeding."""

    def __init__(self, data: Dataset, noise: NoiseModel, search: LawSearch) -> None:
        settings = RegressionSettings(
            population=2,
            generations=search.options.settings.generations,
            functions=tuple(builtin.name for builtin in BUILTINS.values()),
            max_nodes=MAX_NODES,
            crossover_rate=0.0,
            mutation_rate=0.0,
        )
        data = data.take_rows(_ROUNDING_ROWS)
        super().__init__(data, Scaler(data, standardize=False), noise, settings, Cooperation())
        self._search = search

    def make_optimizers(self) -> Sequence[Optimizer[Any]]:
        return [self._search]

    def is_solved(self, history: Sequence[HistoryRow]) -> bool:
        return self._search.is_finished
