"""Every example, and every Python block of the README and the docs, runs."""

import inspect
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

# .ci/released points this at the last release's manual and examples.
ROOT = Path(os.environ.get("MANUAL_ROOT") or Path(__file__).parents[2])
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Each example's brief arguments, and something that it must print.
EXAMPLES = {
    "standard_loop.py": ([], "delivered"),
    "deap_population.py": (["2"], "generation 1: the best delivers"),
    "supersuit_wrappers.py": ([], "(16, 64)"),
    "cma_sin.py": (["500"], "RMSE"),
    "ppo_sin.py": (["1000"], "RMSE"),
    "ppo_transport.py": (["paper", "10000"], "greedy"),
    "mappo.py": (["--ticks", "8000", "--episodes", "5"], "<Evaluation of 'MAPPO' on paper"),
    "mappo_levels.py": (["8000"], "<Evaluation of 'MAPPO' on gate"),
    "benchmarl_mappo.py": (["scout", "400"], "trained on 400 frames"),
    "minari_dataset.py": (["scout", "3"], "3 of 3 delivered"),
}
NEEDS = {
    **dict.fromkeys(["ppo_sin.py", "ppo_transport.py", "mappo.py", "mappo_levels.py"], "rl"),
    **dict.fromkeys(["benchmarl_mappo.py", "minari_dataset.py"], "wrappers"),
}


def load_generator():
    return runpy.run_path(str(ROOT / "docs" / "make_reference.py"))


def get_marks(need):
    return [getattr(pytest.mark, need)] if need else []


def find_code_blocks(page):
    """A block may follow a comment that names what it needs: `<!-- needs: rl -->`."""
    pattern = r"(?:<!-- needs: (\w+) -->\n)?```python\n(.*?)```"
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.DOTALL)


def iter_snippets():
    for page in PAGES:
        blocks = find_code_blocks(page)
        for need in dict.fromkeys(need for need, _ in blocks):
            code = "\n".join(text for needed, text in blocks if needed == need)
            yield pytest.param(code, marks=get_marks(need), id=f"{page.name}-{need}".rstrip("-"))


@pytest.mark.parametrize("code", list(iter_snippets()))
def test_page_snippets_run(code, tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    (tmp_path / "page.py").write_text(code, encoding="utf-8")
    result = subprocess.run(
        [sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "path",
    [
        pytest.param(path, marks=get_marks(NEEDS.get(path.name)), id=path.name)
        for path in sorted(ROOT.glob("examples/*.py"))
    ],
)
def test_example_runs(path, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    arguments, expected = EXAMPLES[path.name]
    monkeypatch.setattr(sys, "argv", [path.name, *arguments])
    monkeypatch.syspath_prepend(path.parent)  # as `python FILE` does
    runpy.run_path(str(path), run_name="__main__")
    assert expected in capsys.readouterr().out


def test_api_reference_is_up_to_date():
    generated = load_generator()["format_reference"]()
    stored = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert re.findall("^### .*", stored, re.MULTILINE) == re.findall(
        "^### .*", generated, re.MULTILINE
    )


def test_public_docstrings_describe_every_parameter():
    generator, undocumented = load_generator(), []
    for module_name in generator["MODULES"]:
        for name, target in generator["iter_public_callables"](module_name):
            members = generator["iter_public_members"](target) if inspect.isclass(target) else ()
            functions = {f"{name}.{key}": member for key, member in members if callable(member)}
            if generator["has_public_signature"](target):
                functions[name] = target
            for label, function in functions.items():
                docstring = f"{function.__doc__}\n{getattr(function.__init__, '__doc__', '')}"
                for parameter in inspect.signature(function).parameters.keys() - {"self"}:
                    is_documented = re.search(rf"^\s+\**{parameter}:", docstring, re.MULTILINE)
                    if not is_documented and not parameter.startswith("_"):
                        undocumented.append(f"{label}({parameter})")
    assert undocumented == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
