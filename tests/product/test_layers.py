"""Rules of the source layout that import-linter's contracts in pyproject.toml cannot state."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]
SETUPTOOLS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]
SOURCES = [
    path.relative_to(ROOT)
    for directory in SETUPTOOLS["package-dir"].values()
    for path in (ROOT / directory).rglob("*.py")
]
PRIVATE_IMPORT = re.compile(
    r"^\s*(from|import) (llvmlite|numba\.(core|np|cpython|extending))", re.MULTILINE
)


def test_only_the_compiler_imports_llvm_and_numba_internals():
    importers = [
        path for path in SOURCES if PRIVATE_IMPORT.search((ROOT / path).read_text("utf-8"))
    ]
    assert {path.parts[:2] for path in importers} == {("core", "compiler")}


def test_the_wheel_includes_every_package():
    packages = {".".join(["teamgp", *path.parent.parts]) for path in SOURCES}
    assert packages == set(SETUPTOOLS["packages"]) - {"teamgp.gp_agents.bundled.partners"}
