"""The file of a fitted `TeamRegressor`: a controller file with the table `regressor` appended."""

import tomllib
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import tomli_w

from ..core.measure import History, Measure
from ..gp_agents.expressions.policy import RegressionPolicy
from ..gp_agents.storage.loading import parse_policy
from .front import FormulaEntry, FormulaFront


class _Entry(msgspec.Struct):
    fitness: float
    controller: str


class _History(msgspec.Struct):
    measure: str
    rows: list[dict[str, Any]]


class _Table(msgspec.Struct, omit_defaults=True):
    parameters: dict[str, Any] = {}
    chosen: int = 0
    front: list[_Entry] = []
    history: _History | None = None
    targets: list[str] = []
    """With several targets, the file of each one's model. This file is then no controller."""


def _to_plain_data(value: Any) -> Any:
    """Return `value` as TOML data, or None if it is code, which loading must never import."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, Mapping):
        items = ((key, _to_plain_data(item)) for key, item in value.items())
        return {key: item for key, item in items if item is not None}
    if isinstance(value, list | tuple):
        values = [_to_plain_data(item) for item in value]
        return None if None in values else values
    return value if isinstance(value, str | int | float) else None


def _remove_imports(parameters: dict[str, Any]) -> dict[str, Any]:
    """Drop the settings of the form "module:function", which `fit` would import."""
    if (settings := parameters.get("settings")) is None:
        return parameters
    settings = msgspec.convert(settings, dict[str, Any])
    return parameters | {"settings": {k: v for k, v in settings.items() if ":" not in str(v)}}


def format_regressor(
    policy: RegressionPolicy,
    front: FormulaFront | None,
    parameters: Mapping[str, Any],
    history: History | None = None,
) -> str:
    """Return the file's text. Parameters that are not plain data are omitted."""
    table = _Table(_remove_imports(_to_plain_data(parameters)))
    if front is not None:
        table.chosen = front.chosen
        table.front = [_Entry(float(entry.fitness), entry.policy.to_toml()) for entry in front]
    if history is not None:
        table.history = _History(history.measure.name, list(history))
    text = tomli_w.dumps({"regressor": msgspec.to_builtins(table)}, multiline_strings=True)
    return f"{policy.to_toml()}\n{text}"


def format_targets(texts: list[str], parameters: Mapping[str, Any]) -> str:
    """Return the file of a model of several targets, from the file of each."""
    table = _Table(_remove_imports(_to_plain_data(parameters)), targets=texts)
    return tomli_w.dumps({"regressor": msgspec.to_builtins(table)}, multiline_strings=True)


def require_regression_policy(policy: Any) -> RegressionPolicy:
    if not isinstance(policy, RegressionPolicy):
        raise ValueError(f"the task is {policy.task!r}, not 'regression'")
    return policy


def parse_regressor(text: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the parameters and the fitted attributes in the `regressor` table of a file.

    With several targets, the only attribute is `estimators_`, as the text of their files.
    """
    table = msgspec.convert(tomllib.loads(text.removeprefix("\ufeff")).get("regressor", {}), _Table)
    items = _remove_imports(table.parameters).items()
    parameters = {k: tuple(v) if isinstance(v, list) else v for k, v in items}
    if table.targets:
        return parameters, {"estimators_": table.targets}
    policy = require_regression_policy(parse_policy(text))
    attributes: dict[str, Any] = {"policy_": policy}
    if table.front:
        if not 0 <= table.chosen < len(table.front):
            raise ValueError(f"regressor.chosen={table.chosen} is no index of regressor.front")
        policies = [require_regression_policy(parse_policy(e.controller)) for e in table.front]
        policies[table.chosen] = policy  # the file's own members, which a user may have edited
        entries = zip(table.front, policies, strict=True)
        front = FormulaFront(FormulaEntry(p.size, entry.fitness, p) for entry, p in entries)
        front.chosen, attributes["front_"] = table.chosen, front
    if table.history:
        attributes["history_"] = History(table.history.rows, Measure(table.history.measure))
    return parameters, attributes
