"""Copying the source of Python functions and classes, with their dependencies, for exports."""

import ast
import inspect
import sys
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np


def generate_definition_lines(function: Any) -> list[str]:
    """Return statements that bind the globals of `function`, then its undecorated definition."""
    return generate_dependency_lines(ast.Name(function.__name__, ast.Load()), [function])


def generate_dependency_lines(code: ast.AST, candidates: Sequence[Any]) -> list[str]:
    """Return statements that define the `candidates` that `code` uses, and all that those use.

    Candidates, teamgp's own code and Numba functions are copied; other callables are imported.
    A method is copied only if copied code names it, so the search repeats until no name is new.
    """
    attributes = {"__init__"}
    bindings: dict[str, str] = {}
    definitions: dict[str, str] = {}

    def visit_code(code: ast.AST, scope: Mapping[str, Any]) -> None:
        nodes = list(ast.walk(code))
        attributes.update(node.attr for node in nodes if isinstance(node, ast.Attribute))
        names = [node for node in nodes if isinstance(node, ast.Name)]
        local_names = {node.id for node in names if isinstance(node.ctx, ast.Store)}
        local_names |= {node.arg for node in nodes if isinstance(node, ast.arg)}
        for name in sorted({node.id for node in names} & scope.keys() - local_names):
            if name not in visited:
                visited.add(name)
                visit_value(name, scope[name])

    def visit_value(name: str, value: Any) -> None:
        is_definition = inspect.isfunction(value) or inspect.isclass(value)
        is_internal = is_definition and value.__module__.startswith("teamgp.")
        if not (is_internal or hasattr(value, "py_func") or any(value is c for c in candidates)):
            bindings[name] = _generate_binding(name, value)
            return
        value = getattr(value, "py_func", value)
        definition = _parse_definition(value, attributes)
        if inspect.isclass(value):
            visit_code(definition, vars(sys.modules[value.__module__]))
        else:
            visit_code(
                definition, value.__globals__ | dict(inspect.getclosurevars(value).nonlocals)
            )
        alias = f"\n{name} = {value.__name__}" * (name != value.__name__)
        definitions[name] = f"\n\n{ast.unparse(definition)}{alias}"  # after its dependencies

    attribute_count = 0
    while attribute_count < len(attributes):
        attribute_count, visited = len(attributes), set[str]()
        definitions.clear()
        visit_code(code, {candidate.__name__: candidate for candidate in candidates})
    imports_first = sorted(bindings.values(), key=lambda line: ("=" in line, line))
    return "\n".join([*imports_first, *definitions.values()]).splitlines()


def _generate_binding(name: str, value: Any) -> str:
    if inspect.ismodule(value) or callable(value):
        source = f"from {getattr(value, '__module__', 'numpy')} " * callable(value)
        alias = "" if name == value.__name__ else f" as {name}"
        return f"{source}import {value.__name__}{alias}"
    if isinstance(value, np.ndarray | np.generic):
        return f"from numpy import array, inf, nan\n{name} = array({value.tolist()!r})[()]"
    return f"{name} = float('{value}')" if isinstance(value, float) else f"{name} = {value!r}"


def _parse_definition(value: Any, attributes: set[str]) -> ast.AST:
    """Parse a function or class, without annotations and without methods outside `attributes`."""
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]
    except (OSError, SyntaxError):
        definition = None
    if isinstance(definition, ast.FunctionDef):
        definition.decorator_list, definition.args.defaults = [], []
    elif isinstance(definition, ast.ClassDef):
        definition.body = [
            node
            for index, node in enumerate(definition.body)
            if (not isinstance(node, ast.FunctionDef) or node.name in attributes)
            and (not isinstance(node, ast.Expr) or index == 0)  # only the class's own docstring
        ] or [ast.Pass()]
    else:
        raise ValueError(f"cannot export {value.__name__}: define it with def, in a file")
    stripped: ast.AST = _AnnotationRemover().visit(definition)
    return stripped


class _AnnotationRemover(ast.NodeTransformer):
    """Annotations name types that the exported module lacks."""

    def visit_arg(self, node: ast.arg) -> ast.arg:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and ast.Assign([node.target], node.value, lineno=node.lineno)
