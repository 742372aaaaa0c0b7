"""Regression on a table as a task for the evolution loop."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np

from ...core.arrays import Array
from ...core.compiler.rows import LANES
from ...core.measure import Measure
from ...gp_agents.evolution.settings import Settings
from ...gp_agents.expressions.cooperation import Cooperation
from ...gp_agents.expressions.functions import make_expression_primitives
from ...gp_agents.expressions.policy import RegressionPolicy, make_default_input_names
from ...gp_agents.genome.teams import Teams
from ...gp_agents.genome.trees import CONSTANT, INPUT, Team, Tree, measure_depth
from ...gp_agents.optimizers.least_squares.levenberg_marquardt import Sample
from ..dataset import Dataset, estimate_range
from ..options import FitOptions
from ..scaling import Scaler
from ..selection.criterion import EXACT_LOSS
from ..selection.noise import NoiseModel
from ..settings import RegressionSettings
from ..task import RegressionTask

DEFAULT_SETTINGS = RegressionSettings(
    patience=20,
    target=math.log(2 * EXACT_LOSS),
    initial_depth=2,
    max_nodes=100,
    tournament_size=4,
    front_share=0.2,
    crossover_rate=0.3,
    mutation_rate=0.7,
    team_crossover="one",
    tuning_steps=4,
    grafts=12,
    forbid_poles=True,
    pole_clearance=0.02,
)
LOG_LOSS = Measure("log of the loss")
_FEW_FEATURES = 8
_NODES_PER_TERM = 4
_MIN_NODE_LIMIT, _MAX_NODES_PER_ROW = 9, 1.5
_BATCH_FINALISTS = 3
_USED_FEATURE_IMPORTANCE, _MANY_FEATURES_BOOST = 0.5, 3
_FITNESS_DECIMALS = 3


def adapt_settings(data: Dataset, noise: NoiseModel, options: FitOptions) -> RegressionSettings:
    """Return `options.settings` with the size penalty, size limit and batches that suit `data`."""
    settings, batch_rows = options.settings, min(options.batch_rows, len(data))
    changes: dict[str, object] = {}
    if not settings.size_penalty:  # BIC's penalty for a term, plus the choice of its feature
        rows = max(2, data.effective_rows * batch_rows / len(data))
        penalty = (math.log(rows) + 2 * math.log(min(len(data.names), _FEW_FEATURES))) / rows
        changes["size_penalty"] = options.parsimony * noise.dispersion * penalty / _NODES_PER_TERM
    if options.has_constants:  # a larger formula could interpolate the rows
        max_nodes = max(_MIN_NODE_LIMIT, round(_MAX_NODES_PER_ROW * data.effective_rows))
        changes["max_nodes"] = min(settings.max_nodes, max_nodes)
    if (block_count := math.ceil(batch_rows / LANES)) < len(data.blocks) and not settings.cases:
        changes |= {"schedule": "fresh", "cases": block_count}
        changes |= {"finalists": _BATCH_FINALISTS, "small_finalists": _BATCH_FINALISTS}
    return settings.with_changes(changes)


def compute_input_frequencies(scaler: Scaler, importances: Array, used_features: Array) -> Array:
    """Return integer weights for drawing each input, higher for important and used features."""
    count = len(importances)
    has_many = count > _FEW_FEATURES
    # Among many features the median one is probably irrelevant, so its importance is noise.
    relevance = (importances - has_many * np.median(importances)).clip(0)
    relevance /= relevance.sum() or 1.0
    relevance[used_features] += _USED_FEATURE_IMPORTANCE / max(1, len(used_features))
    roots, boost = np.sqrt(relevance), count * (_MANY_FEATURES_BOOST if has_many else 1)
    weights = 1 + boost * roots / (roots.sum() or 1.0)
    by_input = [weights[feature] * (2 if center else 1) for feature, center, _ in scaler.inputs]
    frequencies: Array = np.round(by_input).astype(int)
    return frequencies


class TableRegression(RegressionTask):
    """A case is a block of rows, and trees read `scaler.inputs`.

    Fitness is the log of the loss, which the size penalty turns into an information criterion.
    """

    def __init__(
        self,
        data: Dataset,
        scaler: Scaler,
        noise: NoiseModel,
        preset: RegressionSettings,
        cooperation: Cooperation,
        input_frequencies: Array | int = 1,
    ) -> None:
        table = scaler.scale_table(data.table)
        noise = noise._replace(scales=noise.scales * scaler.target_scale)
        self._full_sample = noise.make_sample(table, scaler.scale_target(data.target))
        self._scaler, self._preset = scaler, preset
        self._names = make_default_input_names(len(scaler.inputs))
        self.primitives = make_expression_primitives(preset.functions, self._names)
        self.primitives.terminals = self.primitives.terminals.repeat(input_frequencies)
        self.n_cases = len(self._full_sample.blocks)
        self.box = np.array([estimate_range(column) for column in table.T])
        _, center, factor = scaler.inputs[cooperation.feature]
        cuts = tuple((cut - center) * factor for cut in cooperation.cuts)
        self.cooperation = Cooperation(cooperation.mechanism, cuts, cooperation.feature)

    @property
    def presets(self) -> Mapping[str, Settings]:
        return {"default": self._preset}

    @property
    def measure(self) -> Measure:
        return LOG_LOSS

    def convert_formulas(self, trees: Sequence[Tree], has_constants: bool) -> Iterator[Tree]:
        """Yield those of `trees`, converted from the data's units, that the settings allow."""
        settings, ops = self._preset, list(self.primitives.operators)
        allowed_ops = {INPUT, *ops, *[CONSTANT] * has_constants}
        for original in trees:
            with suppress(ArithmeticError):
                tree = self._scaler.scale_tree(original, ops)
                if (
                    len(tree) <= settings.max_nodes
                    and not 0 < settings.max_depth < measure_depth(tree)
                    and set(tree["op"].tolist()) <= allowed_ops
                    and np.isfinite(tree["value"]).all()
                ):
                    yield tree

    def get_sample(self, cases: Array) -> Sample:
        is_full = len(cases) == self.n_cases and (cases[1:] > cases[:-1]).all()
        return self._full_sample if is_full else self._full_sample.take(cases)

    def errors(self, teams: Teams, cases: Array) -> Array:
        sample, sums = self.get_sample(cases), []
        for losses in self.iter_squared_errors(teams, sample, weighted=True):
            if sample.huber < np.inf:
                with np.errstate(all="ignore"):
                    losses -= (np.sqrt(losses) - sample.huber).clip(0) ** 2
            sums.append(np.einsum("tcr->tc", losses.reshape(len(losses), -1, LANES)))
        errors: Array = np.vstack(sums) * (len(cases) / (np.count_nonzero(sample.weight) or 1))
        return errors

    def fitness(self, errors: Array) -> Array:
        # Rounded, so that a negligible gain neither beats a smaller team nor resets `patience`.
        fitness: Array = np.log(errors.mean(axis=1).clip(0) + EXACT_LOSS).round(_FITNESS_DECIMALS)
        return fitness

    def policy(self, team: Team) -> RegressionPolicy:
        """Return the team as a policy on `scaler.inputs`."""
        return RegressionPolicy.from_trees([member["tree"] for member in team], inputs=self._names)
