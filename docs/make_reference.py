"""Generate docs/api.md from the docstrings: `python docs/make_reference.py`."""

import importlib
import inspect
import re
from collections import ChainMap
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

PAGE = Path(__file__).with_name("api.md")
# An empty list stands for the module's `__all__`.
MODULES: dict[str, list[str]] = {
    "teamgp.envs.table_transport_v0": [],
    "teamgp.gp_agents": [],
    "teamgp.regression": ["TeamRegressor", "SinRegression"],
    "teamgp.experiments": [],
    "teamgp.experiments.watch": ["watch"],
    "teamgp.experiments.live": ["LiveView"],
    "teamgp.render.plots": ["plot_history", "plot_trajectories", "plot_members"],
    "teamgp.render.gif": ["write_gif"],
}
INTRODUCTION = """# API reference

Each public name, with its signature and the summary of its docstring. `help(name)` and an editor's
hover add each parameter, the result and the errors.
`python docs/make_reference.py` generates this page.
"""
MANUAL = "".join(page.read_text("utf-8") for page in PAGE.parent.glob("*.md") if page != PAGE)


def get_summary(target: Any) -> str:
    return " ".join((inspect.getdoc(target) or "").split("\n\n")[0].split())


def format_signature(name: str, function: Any) -> str:
    """Format the signature without annotations. A default that is no literal becomes `...`."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        default = parameter.default
        if (
            not isinstance(default, int | float | str | tuple | None)
            and default is not parameter.empty
        ):
            default = ...
        if parameter.name != "self" and not parameter.name.startswith("_"):
            parameters.append(parameter.replace(annotation=parameter.empty, default=default))
    return name + re.sub(r"=Ellipsis\b", "=...", str(inspect.Signature(parameters)))


def iter_public_members(public_class: type) -> Iterator[tuple[str, Any]]:
    """Yield the methods and properties of `public_class` that the manual mentions.

    Those of a public base class are listed under that class alone.
    """
    public = [target for module in MODULES for _, target in iter_public_callables(module)]
    bases = takewhile(lambda base: base not in public, public_class.__mro__[1:])
    owners = [base for base in (public_class, *bases) if base.__module__.startswith("teamgp")]
    for name, attribute in ChainMap(*map(vars, owners)).items():
        member = getattr(public_class, name, None)
        is_method = inspect.isroutine(member) and str(member.__module__).startswith("teamgp")
        is_mentioned = re.search(rf"\.{name}\b|`{name}[`(]|def {name}\(", MANUAL)
        is_property = isinstance(attribute, property | cached_property)
        if (is_method or is_property) and is_mentioned and member.__doc__ and name[0] != "_":
            yield name, member


def iter_public_callables(module_name: str) -> Iterator[tuple[str, Any]]:
    module = importlib.import_module(module_name)
    for name in MODULES[module_name] or module.__all__:
        if callable(target := getattr(module, name)):
            yield name, target


def has_public_signature(target: Any) -> bool:
    """Return whether users call `target`, as opposed to subclassing or only receiving it."""
    if not inspect.isclass(target):
        return True
    return inspect.isfunction(target.__init__) and not inspect.isabstract(target)


def format_entry(name: str, target: Any) -> list[str]:
    signature = [f"`{format_signature(name, target)}`", ""] if has_public_signature(target) else []
    members = [
        f"- `{format_signature(key, member) if callable(member) else key}`: {get_summary(member)}"
        for key, member in (iter_public_members(target) if inspect.isclass(target) else ())
    ]
    return [
        f"### `{name}`",
        "",
        *signature,
        get_summary(target),
        "",
        *members,
        *[""][: len(members)],
    ]


def format_reference() -> str:
    lines = [INTRODUCTION]
    for module_name in MODULES:
        lines += [f"## `{module_name}`", "", get_summary(importlib.import_module(module_name)), ""]
        for name, target in iter_public_callables(module_name):
            lines += format_entry(name, target)
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(format_reference(), encoding="utf-8")
