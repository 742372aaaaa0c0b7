"""Programs that remember, signal and take roles, on drawn maps and on the harder levels."""

from pathlib import Path

import numpy as np
import pytest

from teamgp.core.streams import VALIDATION_SEEDS
from teamgp.envs.table_transport_v0 import parallel_env
from teamgp.envs.transport.grid import Action
from teamgp.gp_agents import (
    ProgramPolicy,
    TableTransport,
    evolve,
    load_policy,
    parse_policy,
    rollout,
)
from teamgp.gp_agents.programs.presets import resolve_members

from .test_primitives import OPEN, play_actions

GATED = """
    P....#...
    R....=...
    ..T..=...
    R....=..G
    .....#...
    """
GATHER = "(PROG2 TURN-TABLE DODGE)"


@pytest.mark.parametrize(
    ("layout", "tree", "expected"),
    [
        # The table's next cell is a wall, so the robot turns to the side on which the goal lies.
        (".......\n.R#....\n.T#....\n......G", "(PROG3 TURN-CARRY TURN-CLEAR FORWARD)", "SE"),
        ("..R....\n.......\n..T...G", "(PROG3 TURN-CARRY TURN-FRONT FORWARD)", "SE"),
        ("..R#...\n..T...G", "(PROG2 TURN-CARRY ESCORT)", "SE"),
        # South-east is the smaller turn, but the other robot's step east leads there.
        (".......\n.R#....\nTR....G", "(PROG2 TURN-CARRY ESCORT)", "S"),
        ("..R....\n..T...G", "(PROG2 TURN-GOAL HUDDLE)", "E"),
        ("...R...\n..T...G", "(PROG2 TURN-GOAL HUDDLE)", "S"),
        ("R......\n.T....G", "(PROG2 TURN-GOAL MAKE-ROOM)", "STAY"),
        (".RR....\nT.....G", "(PROG2 TURN-TABLE MAKE-ROOM)", "W"),
        (GATED, "(PROG2 TURN-PLATE FORWARD)", "N"),
        (GATED, "(PROG2 TURN-GATE FORWARD)", "E"),
        (
            GATED,
            "(IF-PLATE (IF-OPEN (IF-THROUGH STOP (PROG2 TURN-CARRY-GATE SKIRT)) STOP) STOP)",
            "E",
        ),
        (OPEN, "(PROG3 TURN-GOAL TURN-PLATE (IF-PLATE STOP FORWARD))", "S"),
    ],
)
def test_first_move_matches_the_map(layout, tree, expected):
    assert play_actions(layout, tree, tree) == expected


def test_follow_wall_escapes_a_dead_end_that_dodge_does_not():
    dead_end = "........\n..###...\n.R..#..T\n..###...\nG......."
    for move, lifts in [("DODGE", False), ("FOLLOW-WALL", True)]:
        policy = ProgramPolicy([{"homing": f"(PROG2 TURN-TABLE {move})", "herding": "STOP"}])
        results = rollout(policy, [0], layout=dead_end, reach=1, max_cycles=30)
        assert (results.robots.carrying[0, 0] > 0) == lifts


def test_memory_persists_between_ticks():
    once = "(IF-FLAG STOP (PROG3 SET-FLAG TURN-GOAL FORWARD))"
    assert play_actions(OPEN, once, ticks=3) == "S STAY STAY"
    template = "(PROG3 (PROG2 TURN-TABLE REMEMBER) (PROG2 TURN-GOAL FORWARD) {})"
    assert play_actions(OPEN, template.format("(PROG2 TURN-REMEMBERED FORWARD)"), ticks=2) == "S E"
    assert (
        play_actions(OPEN, "(IF-STILL (PROG2 TURN-GOAL FORWARD) STOP)", ticks=4) == "STAY S STAY S"
    )


def test_pass_that_only_writes_memory_terminates():
    assert play_actions(OPEN, "(PROG3 SET-FLAG CLEAR-FLAG TURN-LEFT)", ticks=2) == "STAY STAY"


def test_scout_signal_turns_the_others_one_tick_later():
    tree = "(IF-SCOUT (PROG2 TURN-CARRY SIGNAL-HEADING) (IF-HEARD (PROG2 TURN-HEARD FORWARD) STOP))"
    env = parallel_env(layout="R....\n..R..\nT....\n.....\n.....\nG....", scouts=1, signals=8)
    policy, (observations, _) = ProgramPolicy([{"tree": tree}]), env.reset(seed=0)
    policy.reset(seed=0)
    scout = env.snapshot().scouts.argmax()
    for heard in (Action.STAY, Action.S):
        actions = policy(observations)
        assert actions[f"robot_{scout}"].tolist() == [Action.STAY, Action.S]
        assert actions[f"robot_{1 - scout}"].tolist() == [heard, 0]
        observations, *_ = env.step(actions)


def test_mid_episode_observations_need_the_env():
    env, policy = parallel_env(signals=4), ProgramPolicy([{"tree": "SIGNAL"}])
    env.reset(seed=0)
    observations, *_ = env.step(dict.fromkeys(env.agents, (0, 3)))
    with pytest.raises(ValueError, match=r"reset\(env=env\)"):
        policy(observations)
    policy.reset(env=env)
    assert policy(observations)["robot_0"].tolist() == [0, 1]


def test_keeper_and_three_carriers_pass_the_gate():
    carry = f"(IF-HELD (PROG2 (IF-THROUGH TURN-CARRY TURN-CARRY-GATE) SKIRT) {GATHER})"
    keep = "(PROG2 TURN-PLATE DODGE)"
    members = [{"homing": keep, "herding": keep}, {"homing": GATHER, "herding": carry}]
    team = parse_policy(ProgramPolicy(members, roles=[1, 0, 1, 1]).to_toml())
    results = rollout(team, range(100), level="gate")
    assert results.success.mean() > 0.6
    assert results.robots.carrying.mean(axis=0).argmin() == 1
    assert rollout(ProgramPolicy(members[1:]), range(100), level="gate").success.mean() < 0.1

    observations, _ = parallel_env(level="gate").reset(seed=0)
    traces = {}
    team.with_tracing(traces)(observations)
    assert [trace.tree.title.startswith("robot 1,") for trace in traces.values()] == [0, 1, 0, 0]


@pytest.mark.parametrize(
    ("roles", "message"),
    [([0, 2], "roles"), ([1, 1], "role 0"), ([], "roles"), ([0, 1, 1], "4 robots")],
)
def test_policy_rejects_invalid_roles(roles, message):
    with pytest.raises(ValueError, match=message):
        rollout(ProgramPolicy([{"tree": "STOP"}] * 2, roles=roles), [0])


def test_trace_reports_order_and_memory():
    policy = ProgramPolicy([{"tree": "(PROG3 (IF-FLAG STOP TURN-GOAL) FORWARD SET-FLAG)"}])
    observations, _ = parallel_env(layout=OPEN).reset(seed=0)
    traces = {}
    policy = policy.with_tracing(traces)
    policy(observations)
    first = traces[0]
    policy(observations)
    second = traces[0]
    assert (first.order, first.memory) == ([1, 3, 4], {"flag": "clear"})
    assert (second.order, second.nodes, second.memory) == ([5, 1, 2], [0, 1, 2, 5], {"flag": "set"})


def test_simplified_drops_if_held_only_from_homing():
    tree = "(IF-HELD STOP FORWARD)"
    simplified = ProgramPolicy([{"homing": tree, "herding": tree}], switch_after=3).simplified()
    assert f'homing = "FORWARD"\nherding = "{tree}"' in simplified.to_toml()
    assert ProgramPolicy([{"tree": tree}]).simplified().size == 3


def test_rollout_rejects_an_overridden_act():
    class Idle(ProgramPolicy):
        def act(self, observations):
            return np.zeros(observations.shape[:2], int)

    patched = ProgramPolicy([{"tree": GATHER}])
    patched.act = lambda observations: 0
    for policy in (Idle([{"tree": GATHER}]), patched):
        with pytest.raises(TypeError, match="ignore the act"):
            rollout(policy, [0])


def test_rollout_defaults_to_the_evolved_level():
    default = rollout("transport-tight", range(40))
    assert np.array_equal(default.ticks, rollout("transport-tight", range(40), level="tight").ticks)
    with pytest.raises(ValueError, match="different settings"):
        rollout(["transport", "transport-tight"], [0])


def test_default_preset_has_only_usable_primitives():
    def get_primitive_names(level, **keywords):
        return set(TableTransport(level, **keywords).presets["default"].primitives)

    assert not get_primitive_names("paper") & {"TURN-HEARD", "IF-SCOUT", "TURN-PLATE"}
    assert get_primitive_names("paper", signals=2) & {"TURN-HEARD", "IF-SCOUT"} == {"TURN-HEARD"}
    assert {"TURN-HEARD", "IF-SCOUT", "TURN-PLATE"} <= get_primitive_names("expedition")


@pytest.mark.parametrize(
    ("changes", "robots", "expected"),
    [
        ({}, 4, ("diverging", 4)),
        ({}, 40, ("together", 1)),
        ({"members": 4}, 4, ("together", 4)),
        ({"team_choice": "roles"}, 3, ("roles", 3)),
    ],
)
def test_default_preset_evolves_roles_unless_members_is_set(changes, robots, expected):
    settings = resolve_members(TableTransport().presets["default"].with_changes(changes), robots)
    assert (settings.team_choice, settings.members) == expected


def test_stored_team_with_roles_keeps_its_behaviour():
    team = load_policy(Path(__file__).parents[1] / "fixtures" / "roles-format-2.toml")
    assert team.roles == (0, 1, 1, 1)
    assert rollout(team, range(40)).ticks.sum() == 1583


def test_fitness_honours_walking_distances_and_failure_cost():
    def compute_fitness(**settings):
        small_settings = {"population": 2, "generations": 1, "cases": 1, "validation_cases": 40}
        fixed_settings = {"size_penalty": 0, "pruning": 0, "start_from": [team, team], "members": 1}
        return evolve(
            TableTransport("rooms"), **small_settings, **fixed_settings, **settings
        ).fitness

    team = ProgramPolicy([{"homing": GATHER, "herding": "(PROG2 TURN-GOAL FOLLOW-WALL)"}])
    results = rollout(team, VALIDATION_SEEDS[:40], level="rooms")
    failures = 1 - results.success.mean()
    assert 0 < failures < 1
    with_path_lengths = compute_fitness(walking_distances=True, failure_cost=2)
    assert with_path_lengths == pytest.approx(2 * failures - results.returns.mean())
    straight, sparse = (
        compute_fitness(),
        rollout(team, VALIDATION_SEEDS[:40], level="rooms", reward="sparse"),
    )
    assert straight != pytest.approx(-results.returns.mean())
    assert straight < -sparse.returns.mean()


def test_trial_starts_restart_and_then_continue_from_the_best(tmp_path):
    small_settings = {
        "population": 30,
        "cases": 8,
        "validation_cases": 8,
        "pruning": 0,
        "members": 1,
    }
    trials, states = {"trial_starts": 2, "trial_generations": 2}, []
    uninterrupted = evolve(
        TableTransport(),
        generations=6,
        on_generation=lambda run: states.append(run.state),
        **small_settings,
        **trials,
    )

    def contains_champion(state):
        trees, champion = state.population, state.champion
        return any(
            np.array_equal(trees.take([i, i + 1]).nodes, champion.nodes) for i in range(0, 60, 2)
        )

    assert [contains_champion(states[generation]) for generation in (1, 3)] == [False, True]
    evolve(TableTransport(), generations=3, out=tmp_path, **small_settings, **trials)
    assert (
        evolve(TableTransport(), generations=6, out=tmp_path, resume=True).history
        == uninterrupted.history
    )
