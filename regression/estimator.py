"""`TeamRegressor`: symbolic regression by teams, for scikit-learn."""

import copy
import math
import textwrap
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any, Self

import cloudpickle
import joblib
import numpy as np
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin, clone
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_array, check_is_fitted, check_X_y, validate_data
from threadpoolctl import threadpool_limits

from ..core.arrays import Array
from ..core.files import write_text
from ..core.measure import History
from ..core.validation import import_extra, read_text, require_choice, require_integer
from ..gp_agents.controller_file import MAX_FILE_BYTES
from ..gp_agents.evolution.front import find_largest_within
from ..gp_agents.evolution.settings import import_operators
from ..gp_agents.expressions.builtin import ARITHMETIC
from ..gp_agents.expressions.columns import list_feature_names, read_rows
from ..gp_agents.expressions.cooperation import Cooperation
from ..gp_agents.expressions.custom import REGISTRY, register_primitive_definition
from ..gp_agents.expressions.infix import parse_infix
from ..gp_agents.expressions.policy import RegressionPolicy, make_default_input_names
from ..gp_agents.genome.trees import MAX_MEMBERS, MAX_NODES, Tree
from ..gp_agents.storage.loading import load_policy
from ..render import notebook
from .dataset import Dataset, compute_quantile_cuts
from .encoding import fit_columns
from .fitting import Fit
from .front import FormulaEntry, FormulaFront, format_team
from .options import FitOptions
from .proposals.evolved import DEFAULT_SETTINGS, LOG_LOSS
from .selection.noise import NOISE_ESTIMATORS
from .settings import RegressionSettings
from .storage import format_regressor, format_targets, parse_regressor, require_regression_policy
from .template import TemplateFit

FUNCTIONS = (*ARITHMETIC, "sin", "cos", "exp", "log", "sqrt")
_MAX_ROWS = 100_000
_NO_CONSTANTS = {"constant_share": 0, "tuning_steps": 0, "grafts": 0, "distinct": True}
_NO_CONSTANTS_POPULATION_FACTOR = 10
"""Without tuning, so many more trees take the same time."""
_NOTEBOOK_DIGITS = 4
_FILE_ATTRIBUTES = "policy_", "front_", "history_"


@cache
def _compile_kernels() -> None:
    """Run a minimal fit, so that compilation does not use up the `max_seconds` of a real one."""
    table = np.random.default_rng(0).uniform(1, 2, (20, 2))
    TeamRegressor(1, generations=2, population=4, random_state=0).fit(table[:, :1], table[:, 1])


def _join_modules(sources: Sequence[str]) -> str:
    """Return a module whose `predict` stacks those of `sources`, each in a scope of its own."""
    lines = ["import numpy as np", "", "PREDICTORS = []"]
    for index, source in enumerate(sources):
        lines += ["", "", f"def make_predictor_{index}():", textwrap.indent(source, "    ")]
        lines += ["    return predict", "", "", f"PREDICTORS.append(make_predictor_{index}())"]
    lines += ["", "", "def predict(data):"]
    lines += ["    return np.column_stack([predictor(data) for predictor in PREDICTORS])", ""]
    return "\n".join(lines)


class TeamRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Finds a short formula that fits the data, or a team of formulas where that predicts better.

    Args:
        n_members: The maximum number of formulas in the team.
        cooperation: "median", "mean", or "ranges", which gives each member a range of one feature.
        functions: Names from + - * / ** sin cos exp log sqrt abs tanh min max if, or of custom
            primitives.
        generations: The maximum generations of each search. It ends early without improvement.
        population: The number of formulas in a generation.
        random_state: As in scikit-learn. One seed gives one model for any `n_jobs`.
        n_jobs: The number of threads, as in scikit-learn.
        loss: "squared", "absolute", "huber", "relative", or "auto", which is the squared error
            with less weight on noisy rows and isolated outliers.
        constants: Whether formulas may contain numbers.
        max_nodes: The maximum size of the whole model. With None, a member has up to about 100.
        parsimony: A factor on the complexity penalty. Higher values give smaller formulas.
        warm_start: Whether `fit` continues from the formulas of the previous fit.
        team_choice: How teams are formed. With None, the members of "ranges" evolve "together",
            and other members each come from a separate search.
        batch_rows: Larger data is searched on a fresh batch of this many rows each generation.
        range_feature: The index or name of the feature that "ranges" divides.
        max_seconds: A wall-clock limit on the whole `fit`, not counting compilation. The model
            then depends on the machine's speed.
        template: The form of the model, such as "a * exp(-b / T) + ?". Names other than columns
            are constants to fit. Each `?` is a subformula to search for, and `?(x, y)` one that
            may use only those columns.
        start_from: Formulas over the columns, such as "x * y / z", that join the first population.
        verbose: Whether to print a line for each generation.
        settings: Further settings of the evolution loop, by name.

    Attributes:
        policy_: The chosen model, as a `RegressionPolicy` in the data's units.
        front_: The best model at each size. `choose` selects another.
        history_: One row for each generation of each search. Its fitness is the log of the loss,
            plus the size penalty.
        estimators_: With several targets, in place of the other attributes: a fitted
            `TeamRegressor` for each target.
    """

    policy_: RegressionPolicy
    front_: FormulaFront
    estimators_: list[Self]

    def __init__(
        self,
        n_members: int = 3,
        cooperation: str = "median",
        functions: Sequence[str] = FUNCTIONS,
        generations: int = 100,
        population: int = 80,
        random_state: Any = None,
        n_jobs: int | None = None,
        *,
        loss: str = "auto",
        constants: bool = True,
        max_nodes: int | None = None,
        parsimony: float = 1.0,
        warm_start: bool = False,
        team_choice: str | None = None,
        batch_rows: int = 2000,
        range_feature: int | str = 0,
        max_seconds: float | None = None,
        template: str | None = None,
        start_from: Sequence[str] = (),
        verbose: bool = False,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.n_members = n_members
        self.cooperation = cooperation
        self.functions = functions
        self.generations = generations
        self.population = population
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.loss = loss
        self.constants = constants
        self.max_nodes = max_nodes
        self.parsimony = parsimony
        self.warm_start = warm_start
        self.team_choice = team_choice
        self.batch_rows = batch_rows
        self.range_feature = range_feature
        self.max_seconds = max_seconds
        self.template = template
        self.start_from = start_from
        self.verbose = verbose
        self.settings = settings

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return the file's text in place of the objects whose layout changes between releases."""
        attributes = {k: v for k, v in vars(self).items() if k not in _FILE_ATTRIBUTES}
        policies, text = self._list_policies(), None
        # A grid search sets `functions` only in its workers, so before `fit` any may be needed.
        names = set(self.functions if policies else REGISTRY)
        if policies:
            names |= {d["name"] for policy in policies for d in policy.get_custom_primitives()}
            front, history = vars(self).get("front_"), vars(self).get("history_")
            text = format_regressor(self.policy_, front, {}, history)
        definitions = [cloudpickle.dumps(vars(p)) for name, p in REGISTRY.items() if name in names]
        return {"toml": text, "definitions": definitions, "attributes": attributes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(vars(TeamRegressor()))  # defaults for parameters newer than the pickle
        if "toml" not in state:  # 0.2.0 pickled the attributes themselves
            self.__dict__.update({k: v for k, v in state.items() if k != "_custom"})
            return
        for definition in state["definitions"]:
            # An unfitted model may never use a primitive whose module is missing.
            with suppress(*(() if state["toml"] else (ImportError, AttributeError))):
                register_primitive_definition(cloudpickle.loads(definition))
        self.__dict__.update(state["attributes"])
        if state["toml"]:
            self.__dict__.update(parse_regressor(state["toml"])[1])

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Search for formulas. If this raises, the estimator is unchanged.

        Args:
            X: The features, as an array or DataFrame of shape (rows, features). Values may be
                missing, and a DataFrame's columns categorical, boolean, datetime or timedelta.
            y: The target of each row, or several targets of shape (rows, targets).
            sample_weight: A non-negative weight for each row. Weight 2 equals the row twice.

        Returns:
            This estimator.

        Raises:
            ValueError: The data or a parameter is invalid.
            TypeError: A column or a parameter has the wrong type.
        """
        previous = dict(vars(self))
        try:
            if np.prod(np.asarray(y).shape[1:]) > 1:
                self._fit_targets(X, check_array(y, input_name="y"), sample_weight)
            else:
                self._fit(X, y, sample_weight)
        except BaseException:
            self.__dict__ = previous
            raise
        return self

    def _fit_targets(self, X: Any, targets: Array, sample_weight: Any) -> None:
        """Fit a clone to each column of `targets`, with an equal share of `max_seconds`."""
        count, seconds = targets.shape[1], self._make_settings().max_seconds
        previous = vars(self).get("estimators_", []) if self.warm_start else []
        if previous and len(previous) != count:
            raise ValueError(f"warm_start needs {len(previous)} targets, but y has {count}")
        parameters = clone(self).get_params()
        if seconds:
            parameters["settings"] = {**(self.settings or {}), "max_seconds": seconds / count}
        models = [copy.copy(model) for model in previous] or [clone(self) for _ in range(count)]
        for model, target in zip(models, targets.T, strict=True):
            model.set_params(**parameters).fit(X, target, sample_weight)
        validate_data(self, X, skip_check_array=True)
        for name in _FILE_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.estimators_ = models

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> None:
        settings = self._make_settings()
        if settings.max_seconds is not None:
            _compile_kernels()
        deadline = time.monotonic() + (settings.max_seconds or math.inf)
        policies = self._list_policies() if self.warm_start else []
        trees: dict[bytes, Tree] = {t.tobytes(): t for policy in policies for t in policy.trees}
        X = self._validate_input(X, reset=not policies)
        has_names = hasattr(self, "feature_names_in_")
        names = [*self.feature_names_in_] if has_names else make_default_input_names(X.shape[1])
        columns = (policies and policies[0].columns) or fit_columns(X, names)
        if policies and list_feature_names(columns) != list(policies[0].primitives.inputs):
            raise ValueError("X has missing values or categories, unlike the warm start's data")
        table, target = check_X_y(read_rows(X, columns, False), y, y_numeric=True, estimator=self)
        column_names, names = names, list_feature_names(columns)
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        max_rows = max(_MAX_ROWS, require_integer("batch_rows", self.batch_rows, 1, 10**9))
        data = Dataset.from_arrays(table, target, sample_weight, names, seed, max_rows)
        options = self._make_options(data, column_names, settings, deadline)
        # BLAS threads would cost more than they save here, and might round differently.
        with threadpool_limits(1, "blas"), np.errstate(all="ignore"):
            fit = self._make_fit(data, options, list(trees.values()))
            candidates, chosen = fit.run()
        self.front_ = FormulaFront()
        for candidate, loss in candidates:
            policy = RegressionPolicy.from_trees(
                candidate.trees,
                candidate.cooperation,
                names,
                named_inputs=has_names,
                table=data.table,
                columns=columns,
            )
            self.front_.append(FormulaEntry(policy.size, loss, policy))
        rows = [row | {"search": i} for i, run in enumerate(fit.runs) for row in run.history]
        self.history_ = History([row | {"generation": i} for i, row in enumerate(rows)], LOG_LOSS)
        self.__dict__.pop("estimators_", None)
        self.choose(chosen)

    def _make_fit(self, data: Dataset, options: FitOptions, trees: list[Tree]) -> Fit | TemplateFit:
        """`trees` are the formulas of a warm start."""
        if isinstance(self.start_from, str):
            raise TypeError(f"start_from must be a list of formulas, such as [{self.start_from!r}]")
        if self.template is None:
            items = enumerate(self.start_from)
            starts = [parse_infix(f"start_from[{i}]", text, data.names).tree for i, text in items]
            return Fit(data, options, starts + trees)
        if len(self.start_from) or self.warm_start or options.cooperation.mechanism == "ranges":
            raise ValueError('template excludes start_from, warm_start and cooperation="ranges"')
        template = parse_infix("template", self.template, data.names, allows_placeholders=True)
        return TemplateFit(data, options, template)

    def _make_settings(self) -> RegressionSettings:
        if not isinstance(self.constants, bool | np.bool_):
            raise TypeError(f"constants must be True or False, not {self.constants!r}")
        members = require_integer("n_members", self.n_members, 1, MAX_MEMBERS)
        has_ranges = self.cooperation == "ranges"
        changes: dict[str, Any] = {
            "members": members,
            "cooperation": self.cooperation,
            "functions": self.functions,
            "generations": self.generations,
            "population": self.population,
            "max_seconds": self.max_seconds,
            "team_choice": self.team_choice or ("together" if has_ranges else "assembled"),
        }
        if self.max_nodes is not None:
            limit = require_integer("max_nodes", self.max_nodes, 1, MAX_NODES)
            changes["max_nodes"] = max(1, limit // members) if has_ranges else limit
        if not self.constants:
            population = require_integer("population", self.population, 2, 100_000)
            changes |= _NO_CONSTANTS | {"population": _NO_CONSTANTS_POPULATION_FACTOR * population}
        return DEFAULT_SETTINGS.with_changes(changes | import_operators(dict(self.settings or {})))

    def _make_options(
        self, data: Dataset, column_names: list[str], settings: RegressionSettings, deadline: float
    ) -> FitOptions:
        if not isinstance(self.parsimony, Real) or not 0 <= float(self.parsimony) < math.inf:
            raise ValueError(f"parsimony must be a finite number >= 0, not {self.parsimony!r}")
        name, feature = self.range_feature, 0
        if not isinstance(name, str):
            name = column_names[require_integer("range_feature", name, 0, len(column_names) - 1)]
        if settings.cooperation == "ranges" or name not in column_names:
            feature = data.names.index(require_choice("range_feature", name, data.names))
        cut_count = settings.team_size - 1 if settings.cooperation == "ranges" else 0
        cuts = compute_quantile_cuts(data.table[:, feature], cut_count) if cut_count else ()
        return FitOptions(
            settings,
            Cooperation(settings.cooperation, cuts, feature),
            require_choice("loss", self.loss, NOISE_ESTIMATORS),
            float(self.parsimony),
            self.max_nodes or MAX_NODES,
            self.batch_rows,
            has_constants=bool(settings.constant_share or settings.grafts),
            jobs=joblib.effective_n_jobs(self.n_jobs),
            verbose=bool(self.verbose),
            deadline=deadline,
        )

    def _list_policies(self) -> list[RegressionPolicy]:
        """Return the chosen policy and those of the front, or none before `fit`."""
        if not hasattr(self, "policy_"):
            return []
        return [self.policy_, *(entry.policy for entry in getattr(self, "front_", ()))]

    def choose(self, entry: int | None = None, *, max_nodes: int | None = None) -> Self:
        """Predict and export with another entry of `front_`.

        Args:
            entry: The index of the entry. A negative index counts from the end.
            max_nodes: In place of `entry`, choose the best entry of at most this size.

        Returns:
            This estimator.

        Raises:
            TypeError: Both arguments are given, or neither.
            ValueError: No entry matches, or the model's file had no front.
        """
        if not hasattr(self, "front_"):
            self._get_policy()
            raise ValueError("the file that this model was loaded from has no front_")
        front = self.front_
        if (entry is None) == (max_nodes is None):
            raise TypeError("pass either entry, an index of front_, or max_nodes")
        if max_nodes is not None:
            limit = require_integer("max_nodes", max_nodes, 1, 10**9)
            entry = find_largest_within([item.size for item in front], limit)
        front.chosen = require_integer("entry", entry, -len(front), len(front) - 1) % len(front)
        self.policy_ = front[front.chosen].policy
        return self

    def _get_policy(self) -> RegressionPolicy:
        if hasattr(self, "estimators_"):
            raise ValueError("this model has several targets: call the method on estimators_[i]")
        check_is_fitted(self, "policy_")
        return self.policy_

    def _validate_input(self, X: Any, reset: bool = False) -> Any:
        """Check the shape and the column names of `X`. `read_rows` checks its values."""
        if not hasattr(X, "columns") or 0 in X.shape:
            options = {"ensure_all_finite": False, "input_name": "X", "estimator": self}
            X = check_array(X, dtype=None, **options)
        validate_data(self, X, reset=reset, skip_check_array=True)
        return X

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if not hasattr(self, "policy_"):
            return dict(super()._repr_mimebundle_(**options))
        return {"text/plain": repr(self), "text/html": self._format_html()}

    @property
    def _repr_html_(self) -> Any:
        """A table of the formulas once fitted, and scikit-learn's diagram before."""
        return self._format_html if hasattr(self, "policy_") else super()._repr_html_

    def _format_html(self) -> str:
        policy, texts = self.policy_, self.formulas(_NOTEBOOK_DIGITS)
        kind = f"{policy.cooperation.mechanism} of {len(texts)} formulas"
        rows = [(str(len(tree)), text) for tree, text in zip(policy.trees, texts, strict=True)]
        title = f"TeamRegressor: {kind if len(texts) > 1 else 'one formula'}"
        return notebook.format_table(title, ("nodes", "formula"), rows)

    def predict(self, X: Any) -> Array:
        """Predict the target.

        Args:
            X: Rows with the same columns as in `fit`.

        Returns:
            One prediction for each row, or with several targets an array of shape (rows, targets).

        Raises:
            ValueError: The columns differ from those in `fit`, or a value is infinite.
        """
        if hasattr(self, "estimators_"):
            return np.column_stack([model.predict(X) for model in self.estimators_])
        return self._get_policy()(self._validate_input(X)).ravel()

    def member_outputs(self, X: Any) -> Array:
        """Evaluate each member alone.

        Args:
            X: As for `predict`.

        Returns:
            An array of shape (members, rows).
        """
        return self._get_policy().member_outputs(self._validate_input(X))

    def deciding_member(self, X: Any) -> Array:
        """Find the member whose output is the prediction.

        Args:
            X: As for `predict`.

        Returns:
            A member index for each row, or -1 where several outputs are blended.
        """
        return self._get_policy().deciding_member(self._validate_input(X))

    def formulas(self, digits: int | None = None) -> list[str]:
        """Format the model as infix text.

        Args:
            digits: The significant digits of each constant, or None for all. More are printed
                where terms cancel.

        Returns:
            One formula for each member or, with several targets, for each target.
        """
        if hasattr(self, "estimators_"):
            return [format_team(model.policy_, digits) for model in self.estimators_]
        return self._get_policy().format_formulas(digits)

    def to_latex(self, digits: int | None = None) -> str:
        """Format the model as LaTeX.

        Args:
            digits: As for `formulas`.

        Returns:
            One formula, for math mode with amsmath. Several targets give a column vector.
        """
        if hasattr(self, "estimators_"):
            rows = r" \\ ".join(model.to_latex(digits) for model in self.estimators_)
            return rf"\begin{{pmatrix}} {rows} \end{{pmatrix}}"
        return self._get_policy().to_latex(digits)

    def to_numpy(self) -> str:
        """Return the source of a module whose `predict(X)` needs only NumPy."""
        if hasattr(self, "estimators_"):
            return _join_modules([model.to_numpy() for model in self.estimators_])
        return self._get_policy().to_numpy()

    def to_sympy(self, protected: bool = True) -> Any:
        """Convert the model to SymPy.

        Args:
            protected: With False, division, logarithm and powers are SymPy's own, which differ
                from `predict` only at zero.

        Returns:
            An expression in real symbols that are named after the features, or a list of one
            for each target.
        """
        if hasattr(self, "estimators_"):
            return [model.to_sympy(protected) for model in self.estimators_]
        import_extra("sympy", "sklearn")
        from .symbolic import to_sympy

        return to_sympy(self._get_policy(), protected)

    def save(self, path: str | Path) -> None:
        """Write the model, its front and its parameters as a controller file.

        Args:
            path: The file to create or replace.

        Raises:
            ValueError: The file would be over 16 MiB.
        """
        text = self._format_file()
        if len(text.encode()) > MAX_FILE_BYTES:
            raise ValueError(f"the model is over the file limit of {MAX_FILE_BYTES:,} bytes")
        write_text(path, text)

    def _format_file(self) -> str:
        if hasattr(self, "estimators_"):
            texts = [model._format_file() for model in self.estimators_]
            return format_targets(texts, self.get_params())
        return format_regressor(self._get_policy(), vars(self).get("front_"), self.get_params())

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Open a fitted estimator. Loading executes no code from the file.

        Args:
            path: A file from `save`, or any regression controller that `load_policy` opens.

        Returns:
            The estimator, with the front and the parameters if the file has them.

        Raises:
            ValueError: The file is invalid, or is no regression controller.
        """
        if not (file := Path(path).expanduser()).is_file():
            policy = require_regression_policy(load_policy(path))
            return cls._from_attributes({}, {"policy_": policy})
        try:
            return cls._from_attributes(*parse_regressor(read_text(file, MAX_FILE_BYTES)))
        except (ValueError, RecursionError) as error:
            raise ValueError(f"{file}: {error}") from None

    @classmethod
    def _from_attributes(cls, parameters: dict[str, Any], attributes: dict[str, Any]) -> Self:
        """The arguments are the result of `parse_regressor`."""
        if texts := attributes.get("estimators_"):
            attributes["estimators_"] = [cls._from_attributes(*parse_regressor(t)) for t in texts]
        policy = attributes["estimators_"][0]._get_policy() if texts else attributes["policy_"]
        team = policy.cooperation
        model = cls(len(policy.team), team.mechanism, range_feature=team.feature)
        model.n_features_in_ = len(policy.column_names)
        if policy.has_named_inputs:
            model.feature_names_in_ = np.array(policy.column_names, object)
        vars(model.set_params(**parameters)).update(attributes)
        return model
