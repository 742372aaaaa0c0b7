"""TeamRegressor on SRBench's two benchmarks, with default settings, on one core.

    python benchmarks/srbench.py DIRECTORY feynman [--noise 0.01]
    python benchmarks/srbench.py DIRECTORY pmlb

DIRECTORY holds `feynman.jsonl` (a line a law: name, formula, ranges), `sets/NAME.tsv.gz` (PMLB's
tables, with the column `target`) and `published.csv` (dataset, algorithm, r2_test). Each fit is
added to a file in `--out` as it ends, and a second run skips those that are there.
"""

import argparse
import ast
import json
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import least_squares
from sklearn.model_selection import train_test_split

from teamgp.gp_agents.genome.trees import CONSTANT
from teamgp.regression import TeamRegressor
from teamgp.regression.formulas.rounding import find_exponent_indices

Result = dict[str, Any]
NAMES = {
    name: getattr(np, name)
    for name in ["pi", "sin", "cos", "tan", "tanh", "exp", "sqrt", "arcsin", "arccos"]
}
NAMES |= {"ln": np.log, "log": np.log}


def fit_model(X: Any, y: Any, seed: int) -> tuple[TeamRegressor, Result]:
    start = time.process_time()
    model = TeamRegressor(random_state=seed).fit(X, y)
    seconds = time.process_time() - start
    return model, {"seconds": seconds, "size": model.policy_.size, "formulas": model.formulas(5)}


def count_law_nodes(formula: str) -> int:
    """Its operators, functions, names and numbers, as written."""
    nodes = list(ast.walk(ast.parse(formula)))
    counted = (ast.BinOp, ast.UnaryOp, ast.Name, ast.Constant)  # a call counts by its name
    return sum(isinstance(node, counted) for node in nodes)


def sample_law(law: Result, rows: int, rng: Any, stretch: float = 1.0) -> tuple[Any, Any]:
    """Rows from the law's ranges, with each end moved outwards by the factor `stretch`."""
    X = pd.DataFrame(
        {
            name: rng.uniform(min(low / stretch, low * stretch), high * stretch, rows)
            for name, (low, high) in law["ranges"].items()
        }
    )
    with np.errstate(all="ignore"):
        y = np.asarray(eval(law["formula"], NAMES | {name: X[name].to_numpy() for name in X}))
    return X[np.isfinite(y)], y[np.isfinite(y)]


def is_exact(policy: Any, X: Any, y: Any) -> bool:
    return bool(np.quantile(abs(policy(X) - y) / (abs(y) + 1e-300), 0.99) < 1e-6)


def refit_without_noise(policy: Any, X: Any, y: Any) -> None:
    """Move the constants, but for exponents, to where they fit best."""
    (tree,) = policy.trees
    free = np.setdiff1d(np.flatnonzero(tree["op"] == CONSTANT), find_exponent_indices(tree))
    start = tree["value"][free]

    def compute_errors(factors: Any) -> Any:
        tree["value"][free] = start * factors
        return np.nan_to_num((policy(X) - y) / y.std()).clip(-1e9, 1e9)

    if len(free):
        compute_errors(
            least_squares(compute_errors, np.ones(len(free)), xtol=1e-15, gtol=1e-15, max_nfev=50).x
        )


def fit_feynman_law(law: Result, noise: float, seed: int) -> Result:
    """Recovered: exact on ranges stretched by 1.5 at each end, in at most 1.5 times the law's
    size. Under noise, the constants may first be refitted to the rows without their noise."""
    rng = np.random.default_rng(seed)
    X, y = sample_law(law, 1000, rng)
    model, result = fit_model(X, y + rng.normal(0, noise * np.mean(y**2) ** 0.5, len(y)), seed)
    policy = model.policy_
    if noise and len(policy.trees) == 1:
        refit_without_noise(policy, X, y)
    exact = is_exact(policy, *sample_law(law, 1000, rng, stretch=1.5))
    size = count_law_nodes(law["formula"])
    return {"recovered": exact and policy.size <= 1.5 * size, "exact": exact, "law": size} | result


def fit_pmlb_table(path: Path, split: int) -> Result:
    """As in SRBench: a quarter of the rows for testing, and at most 10,000 for training."""
    X = pd.read_csv(path, sep="\t")
    y = X.pop("target")
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.25, random_state=split)
    model, result = fit_model(X[:10_000], y[:10_000], split)
    return {"r2": model.score(X_test, y_test)} | result


def run_cached_jobs(
    path: Path, jobs: Iterable[tuple[str, int, Callable[[], Result]]]
) -> list[Result]:
    """Each job's result, from the file if it is there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    cached, results = (
        {(record["name"], record["seed"]): record for record in map(json.loads, lines)},
        [],
    )
    for name, seed, job in jobs:
        if (name, seed) not in cached:
            cached[name, seed] = {"name": name, "seed": seed} | job()
            with path.open("a", encoding="utf-8") as file:
                print(json.dumps(cached[name, seed]), file=file)
            print(cached[name, seed], flush=True)
        results.append(cached[name, seed])
    return results


def run_feynman(options: argparse.Namespace) -> None:
    lines = (options.directory / "feynman.jsonl").read_text(encoding="utf-8").splitlines()
    jobs = (
        (law["name"], seed, lambda law=law, seed=seed: fit_feynman_law(law, options.noise, seed))
        for seed in range(options.seeds or 1)
        for law in [*map(json.loads, lines)][:: options.every]
    )
    results = run_cached_jobs(options.out / f"feynman-{options.noise:g}.jsonl", jobs)
    fraction = np.mean([record["recovered"] for record in results])
    seconds = median(record["seconds"] for record in results)
    print(
        f"{fraction:.0%} of {len(results)} fits recovered the law, in a median of {seconds:.1f} s"
    )


def run_pmlb(options: argparse.Namespace) -> None:
    paths = sorted((options.directory / "sets").glob("*.tsv.gz"))[:: options.every]
    jobs = (
        (path.name.removesuffix(".tsv.gz"), split, lambda p=path, s=split: fit_pmlb_table(p, s))
        for split in range(options.seeds or 3)
        for path in paths
    )
    results = pd.DataFrame(run_cached_jobs(options.out / "pmlb.jsonl", jobs))
    ours = results.groupby("name")[["r2", "size", "seconds"]].median()
    published = pd.read_csv(options.directory / "published.csv")
    scores = published.pivot(index="dataset", columns="algorithm", values="r2_test")
    scores = scores.reindex(ours.index).assign(teamgp=ours.r2.round(4))
    ranks = scores.rank(axis=1, ascending=False)
    print(ours.assign(rank=ranks.teamgp).round(3).to_string())
    for is_friedman, group in ranks.groupby(ranks.index.str.contains("_fri_")):
        best = ", ".join(f"{name} {rank:.1f}" for name, rank in group.mean().nsmallest(3).items())
        kind = "Friedman" if is_friedman else "real"
        print(f"mean rank on {len(group)} {kind} sets: ours {group.teamgp.mean():.1f}; best {best}")
    print(f"median of {results['size'].median():.0f} nodes, in {results.seconds.median():.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("directory", type=Path)
    parser.add_argument("benchmark", choices=["feynman", "pmlb"])
    parser.add_argument(
        "--noise", type=float, default=0.0, help="as a fraction of the target's RMS"
    )
    parser.add_argument("--seeds", type=int, help="1 for feynman and 3 for pmlb by default")
    parser.add_argument("--every", type=int, default=1, help="take only every n-th law or set")
    parser.add_argument("--out", type=Path, default=Path("runs/srbench"))
    options = parser.parse_args()
    TeamRegressor(generations=2).fit(
        *sample_law({"formula": "a", "ranges": {"a": (1, 2)}}, 50, np.random.default_rng(0))
    )  # compiles
    {"feynman": run_feynman, "pmlb": run_pmlb}[options.benchmark](options)
