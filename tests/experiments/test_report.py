"""Which results `aggregate` and `teamgp report` pool, and how they print them."""

import json
from pathlib import Path

import pytest
import supersuit
from typer.testing import CliRunner

from teamgp.cli.main import app
from teamgp.envs.table_transport_v0 import parallel_env
from teamgp.experiments import aggregate, evaluate
from teamgp.experiments.scoring.evaluation import make_comparison_tables
from teamgp.experiments.scoring.results import read_results
from teamgp.gp_agents import evolve

RELEASED = Path(__file__).parents[1] / "fixtures" / "release-0.2.0" / "results"


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_cli(*arguments):
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False).stdout


def make_sticky(probability):
    return lambda env: supersuit.sticky_actions_v0(env, probability)


@pytest.mark.parametrize(
    ("first", "second", "difference"),
    [
        ({"episodes": 2}, {"episodes": 3}, r"episodes \(2 and 3\)"),
        ({"episodes": 2}, {"seeds": range(2)}, r"seeds \(1000000..1000001 and 0..1\)"),
        ({"episodes": 1}, {"episodes": 1, "wrap": make_sticky(0.5)}, "wrappers"),
        (
            {"episodes": 1, "wrap": make_sticky(0.1)},
            {"episodes": 1, "wrap": make_sticky(0.5)},
            "0.5",
        ),
        ({"episodes": 1}, {"episodes": 1, "deterministic": True}, "deterministic"),
        ({"episodes": 2}, {"episodes": 2}, "given twice"),
    ],
)
def test_aggregate_rejects_incompatible_runs(first, second, difference):
    with pytest.raises(ValueError, match=difference):
        aggregate([evaluate("scripted", name="m", **options) for options in (first, second)])


def test_aggregate_separates_methods_on_different_seeds_or_envs():
    results = [evaluate("scripted", episodes=2), evaluate("transport", seeds=range(2))]
    rows = list(aggregate(results).estimates)[1:]
    assert rows == ["paper, seeds 1000000..1000001", "paper, seeds 0..1"]
    from_factory = evaluate(lambda o: dict.fromkeys(o, 0), lambda: parallel_env(), episodes=2)
    assert len(aggregate([results[0], from_factory]).estimates) == 3


def test_report_rejects_different_policies_under_one_label():
    Path("three.json").write_text(
        run_cli("evaluate", "transport", "scripted", "random", "--episodes", 2, "--json")
    )
    for path in ("three.json", RELEASED / "evaluate.json"):
        with pytest.raises(ValueError, match=r"'GP' .* differ in policy .*scripted"):
            run_cli("report", f"GP={path}")


@pytest.mark.parametrize(
    "policy", ["scripted", lambda observations: dict.fromkeys(observations, 3)]
)
def test_reward_setting_does_not_separate_results(policy):
    dense, individual, sparse = (
        evaluate(policy, episodes=3, reward=reward) for reward in ("dense", "individual", "sparse")
    )
    assert list(aggregate([dense, individual, sparse]).estimates) == ["all levels", "paper"]
    assert set(dense.minus(individual).values()) == {(0, 0, 0)}
    assert dense.minus(individual).keys() - dense.minus(sparse).keys() == {"return"}


def test_released_results_open_and_pool_with_new_results():
    names = ["cross-play", "evaluate-gate", "evaluate", "summary"]
    paths = [RELEASED / f"{name}.json" for name in names]
    table = run_cli("report", *paths, "--markdown")
    assert all(score in table for score in ("0.799", "0.841", "0.964", "0.673", "0.982"))
    released = json.loads(paths[-1].read_text(encoding="utf-8"))
    current = evaluate("transport", name="GP", episodes=20)
    expected = [released["mean_efficiency"], current.mean_efficiency]
    assert aggregate([released, current]).scores == {"GP": {"paper": expected}}


def test_equals_sign_works_in_labels_and_file_names():
    for name in ("lr=0.1", "f2"):
        summary = {"policy": name, "level": "paper", "mean_efficiency": 0.5}
        Path(f"{name}.json").write_text(json.dumps(summary))
    methods = {
        "lr=*.json": "lr=0.1",
        "PPO lr=0.1=f2.json": "PPO lr=0.1",
        "a=b=lr=0.1.json": "a=b",
    }
    for argument, method in methods.items():
        assert aggregate(read_results([argument])).scores == {method: {"paper": [0.5]}}


@pytest.mark.filterwarnings("error")
def test_labels_stay_text_and_no_panel_is_empty():
    labels = {"paper": "two\nlines | *a* $x^$", "tight": "方法 \x1b[31m_b_"}
    comparison = aggregate(
        {"policy": label, "level": level, "mean_efficiency": 0.5} for level, label in labels.items()
    )
    lines = comparison.table().markdown().splitlines()
    assert lines[2] == r"|  | two lines \| \*a\* \$x^\$ | 方法  \[31m_b\_ |"
    assert len(lines) == 9
    figure = comparison.plot("plot.png")
    assert [axes.get_title(loc="left") for axes in figure.axes] == ["paper", "tight"]


def test_single_episode_has_no_interval():
    (table,) = make_comparison_tables([evaluate(lambda _: [0.0], "Pendulum-v1", episodes=1)])
    assert "nan" not in table.markdown()
    assert dict(table.rows)["ticks"] == "200.0"
    assert "cut off" not in dict(table.rows)


def test_evaluate_explains_bound_and_efficiency():
    assert "efficiency = bound / ticks" in run_cli("evaluate", "scripted", "--episodes", 1)


def make_checkpoints(method, scores_by_seed):
    return [
        {"policy": method, "level": "paper", "mean_efficiency": score}
        | {"training_seed": seed, "training_steps": steps}
        for seed, scores in enumerate(scores_by_seed)
        for steps, score in scores.items()
    ]


def test_curve_holds_each_runs_latest_checkpoint():
    results = make_checkpoints("m", [{30: 0.9, 10: 0.1}, {20: 0.3, 40: 0.5}])
    comparison = aggregate([*results, evaluate("scripted", episodes=1)])
    assert comparison.scores["m"] == {"paper": [0.9, 0.5]}
    curves = comparison.estimate_curves()["paper"]
    assert curves["m"] == {20: (0.2, 0.1, 0.3), 30: (0.6, 0.3, 0.9), 40: (0.7, 0.5, 0.9)}
    assert curves["scripted"] == {}
    with pytest.raises(ValueError, match="training_seed=0 and training_steps=30"):
        aggregate([*results, results[0]])


def test_report_writes_curves_and_marl_eval_json():
    results = make_checkpoints("_m", [{10: 0.1, 20: 0.2}, {10: 0.3, 20: 0.4}])
    Path("m.json").write_text(json.dumps([*results, evaluate("random", episodes=1).summary()]))
    run_cli("report", "m.json", "--curves", "curves.svg", "--marl-eval", "marl.json")
    assert "<!-- _m -->" in Path("curves.svg").read_text(encoding="utf-8")
    methods = json.loads(Path("marl.json").read_text())["teamgp"]["paper"]
    assert list(methods) == ["_m"]
    assert methods["_m"]["run_2"] == {
        "step_1": {"step_count": 10, "efficiency": [0.3]},
        "step_2": {"step_count": 20, "efficiency": [0.4]},
        "absolute_metrics": {"efficiency": [0.4]},
    }
    with pytest.raises(ValueError, match=r"\[2, 1\] checkpoints, not \[2, 2\]"):
        aggregate(results[:3]).to_marl_eval()
    for option, path in {"--curves": "old.png", "--marl-eval": "old.json"}.items():
        with pytest.raises(ValueError, match="training_steps"):
            run_cli("report", RELEASED / "summary.json", option, path)


def test_results_record_training_steps():
    run = evolve("transport", generations=1, population=8, seed=3, jobs=1, out="run")
    expected = {"training_steps": run.history[-1]["work"], "training_seed": 3}
    results = [evaluate(source, episodes=1) for source in (run.policy, "run")]
    for result in (*results, evaluate("scripted", episodes=1, **expected)):
        assert expected.items() <= result.summary().items()
    with pytest.raises(ValueError, match="training_steps"):
        evaluate("scripted", training_steps=-1)
