"""Settings in results, cross-play, and the report over several runs."""

import json

import numpy as np
import pytest

from teamgp.experiments import aggregate, cross_play, evaluate
from teamgp.experiments.scoring.protocol import evaluate_side_by_side
from teamgp.experiments.scoring.results import read_results
from teamgp.experiments.scoring.statistics import estimate_iqm
from teamgp.gp_agents import load_policy, parse_policy


def test_efficiency_is_bound_over_ticks_or_zero():
    result = evaluate("scripted", level="tight", episodes=40)
    success, episodes = result.episodes["success"], result.episodes
    assert 0 < success.sum() < 40
    assert (episodes["efficiency"] == success * episodes["lower_bound"] / episodes["ticks"]).all()
    assert result.summary()["mean_efficiency"] == result.mean_efficiency
    assert repr(result).startswith("<Evaluation of 'scripted' on tight: 40 episodes, success ")


def test_controller_defaults_to_recorded_level(tmp_path):
    policy = load_policy("transport-tight")
    policy.simplified().save(tmp_path / "renamed.toml")
    for source in ("transport-tight", policy, tmp_path / "renamed.toml", [policy] * 4):
        assert evaluate(source, episodes=1).level == "tight"
    assert evaluate(policy, episodes=1, max_cycles=9).level_label == "tight, max_cycles=9"
    assert evaluate(policy, episodes=1, level="paper").settings["reach"] == 2


def test_side_by_side_groups_by_level_and_repeats_baselines():
    sources = ["scripted", "transport-tight", "transport-crowd"]
    groups = evaluate_side_by_side(sources, episodes=2)
    assert [[(result.policy, result.level) for result in group] for group in groups] == [
        [("scripted", "tight"), ("transport-tight", "tight")],
        [("scripted", "crowd"), ("transport-crowd", "crowd")],
    ]


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('level = "tight"', "evolved_on: .*level.*table of `settings`"),
        ('task = "os:Env-v0"', "not the name of a task"),
    ],
)
def test_parse_rejects_malformed_evolved_on(table, cause):
    header = f'format = 2\ntask = "table-transport"\n[evolved_on]\n{table}\n'
    with pytest.raises(ValueError, match=cause):
        parse_policy(header + '[[members]]\ntree = "STOP"')


@pytest.mark.parametrize(
    ("policy", "keywords", "other_keywords"),
    [
        ("scripted", {}, {"reward": "dense", "n_robots": 4}),
        ("scripted", {"level": "tight"}, {"reach": 1}),
        (lambda _: [0.0], {"task": "Pendulum-v1"}, {"task": "Pendulum-v1", "g": 10.0}),
    ],
)
def test_minus_accepts_equivalent_settings(policy, keywords, other_keywords):
    first, second = (evaluate(policy, episodes=2, **k) for k in (keywords, other_keywords))
    assert first.minus(second)["return"] == (0, 0, 0)


def test_cross_play_rotates_robots_and_teammates():
    kinds = {"pair": ["scripted", "transport"]}
    row = cross_play("transport-tight", kinds, seeds=range(16)).results["transport-tight"]
    self_play = evaluate("transport-tight", seeds=range(16))
    np.testing.assert_equal(row["itself"].episodes, self_play.episodes)
    for seed, robot_id, teammate in [(0, 0, "scripted"), (5, 2, "transport"), (14, 3, "scripted")]:
        team = [teammate] * robot_id + ["transport-tight"] + [teammate] * (3 - robot_id)
        expected = evaluate(team, level="tight", seeds=[seed]).mean_return
        assert row["pair"].episodes["return"][seed] == expected


def test_cross_play_defaults_to_held_out_partners(tmp_path, monkeypatch):
    monkeypatch.setattr("teamgp.gp_agents.storage.loading._PARTNERS", tmp_path)
    names = ["transport", "transport-cluttered"]
    for index, name in enumerate(names, start=1):
        load_policy(name).save(tmp_path / f"partner-tight-{index}.toml")
    row = cross_play("scripted", level="tight", episodes=8).results["scripted"]
    assert list(row) == ["itself", "held-out", "expert", "scripted"]
    explicit = cross_play("scripted", {"same": names}, level="tight", episodes=8).results[
        "scripted"
    ]
    np.testing.assert_equal(row["held-out"].episodes, explicit["same"].episodes)
    with pytest.raises(ValueError, match="no held-out partners for the level paper"):
        cross_play("scripted", ["held-out"])


def test_iqm_trims_quartiles_and_resamples_within_levels():
    assert estimate_iqm([[0, 0.4, 0.5, 1], [0.1, 0.2, 0.6, 0.9]]).value == pytest.approx(0.425)
    # Resampling across levels would give these an interval.
    assert estimate_iqm([[0.2] * 4, [0.8] * 4]) == pytest.approx((0.5, 0.5, 0.5))
    assert estimate_iqm([[0, 1]]) == (0.5, 0, 1)


def make_summary(policy, level, score):
    return {"policy": policy, "level": level, "mean_efficiency": score}


def test_aggregate_groups_runs_by_method_and_level(tmp_path):
    for seed, score in enumerate([0.5, 0.7]):
        runs = [
            make_summary(f"run-{seed}", "paper", score),
            make_summary(f"run-{seed}", "tight", score / 2),
        ]
        # PowerShell's > writes UTF-16.
        (tmp_path / f"gp-{seed}.json").write_text(json.dumps(runs), ["utf-8", "utf-16"][seed])
    results = [*read_results([f"$GP$={tmp_path}/gp-*.json"]), make_summary("other", "paper", 0.25)]
    comparison = aggregate(results)
    assert comparison.table().rows[:3] == [
        ["all levels", "0.425 (0.375 to 0.525)", ""],
        ["paper", "0.600 (0.500 to 0.700)", "0.250"],
        ["tight", "0.300 (0.250 to 0.350)", ""],
    ]
    assert "other" in comparison.table().note
    comparison.plot(tmp_path / "plot.svg")
    assert "<!-- $GP$ -->" in (tmp_path / "plot.svg").read_text(encoding="utf-8")
    with pytest.raises(ValueError, match="given twice"):
        read_results([f"{tmp_path}/gp-*.json", f"{tmp_path}/gp-0.json"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1"),
        ('[{"policy": "a", "level": "paper"}]', "missing required field `mean_efficiency`"),
        (json.dumps(make_summary("a", "paper", 93)), "<= 1.0 .*mean_efficiency"),
    ],
)
def test_invalid_result_error_names_file(tmp_path, text, cause):
    (tmp_path / "bad.json").write_text(text)
    with pytest.raises(ValueError, match=f"bad.json: .*{cause}"):
        read_results([str(tmp_path / "bad.json")])
