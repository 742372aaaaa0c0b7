"""Random trees in random worlds: the fused path, the standard loop and the simplifier agree."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from teamgp.envs import table_transport_v0
from teamgp.envs.transport.observation import flatten_observation
from teamgp.envs.transport.settings import make_world_settings
from teamgp.envs.transport.worlds import Worlds
from teamgp.gp_agents import ProgramPolicy, TableTransport, Teams, evolve, rollout
from teamgp.gp_agents.controller_file import format_team
from teamgp.gp_agents.programs.fused import episodes
from teamgp.gp_agents.programs.jump_table import JumpTable
from teamgp.gp_agents.programs.primitives import BUILT_IN, BUILT_IN_NAMES, Kind

from .reference import ReferenceRobot


def trees(primitives=BUILT_IN, leaves=20):
    def calls(inner):
        return st.sampled_from([item for item in primitives if item.arity]).flatmap(
            lambda item: st.lists(inner, min_size=item.arity, max_size=item.arity).map(
                lambda parts: f"({item.name} {' '.join(parts)})"
            )
        )

    terminals = st.sampled_from([item.name for item in primitives if not item.arity])
    return st.recursive(terminals, calls, max_leaves=leaves)


@st.composite
def worlds(draw):
    n_robots, walled = draw(st.integers(2, 5)), draw(st.booleans())
    world = {
        "size": draw(st.sampled_from([16, 20] if walled else [6, 9, 16, 150])),
        "n_robots": n_robots if walled else draw(st.integers(1, n_robots)),
        "n_obstacles": draw(st.integers(0, 8)),
        "reach": draw(st.integers(1, 3)),
        "max_cycles": draw(st.sampled_from([1, 17, 90])),
        "reward": draw(st.sampled_from(["dense", "sparse"])),
    }
    options = {
        "scouts": st.integers(0, world["n_robots"]),
        "signals": st.sampled_from([1, 3, 7, 8, 32]),
        "carriers": st.integers(1, world["n_robots"]),
        "view": st.integers(2, 3),
        "observation": st.just("dict"),
        "level": st.just(["paper", {"terrain": "rooms"} if walled else "tight"]),
    }
    if walled:
        options |= {"gate": st.just(True), "terrain": st.just("rooms")}
    world |= draw(st.fixed_dictionaries({}, optional=options))
    return world | draw(extended_keywords(world)) if draw(st.booleans()) else world


@st.composite
def extended_keywords(draw, world):
    """Draw several tables or limited perception for `world`."""
    table_count = 1 if world.get("gate") else draw(st.integers(1, 4))
    carriers = st.lists(
        st.integers(1, world["n_robots"]), min_size=table_count, max_size=table_count
    )
    required = {
        "n_tables": st.just(table_count),
        "carriers": carriers,
        "signals": st.integers(1, 9),
    }
    optional = {
        "sensor_range": st.integers(0, 6),
        "signal_range": st.integers(1, 6),
        "signal_dropout": st.sampled_from([0.3, 1.0]),
    }
    keywords = draw(st.fixed_dictionaries(required, optional=optional))
    return keywords | {"sender_offsets": draw(st.booleans()), "size": min(world["size"], 20)}


@st.composite
def cases(draw):
    world = draw(worlds())
    # Random trees seldom lift the table, so half of them get a prefix that approaches it.
    homing = trees() | trees().map(lambda tree: f"(PROG3 TURN-TABLE DODGE {tree})")
    # Others select a table and follow calls, and then carry, so that a robot's table changes.
    selections = st.sampled_from([name for name in BUILT_IN_NAMES if name.startswith("SELECT")])
    seek = "(PROG3 SIGNAL-TABLE (IF-CALLED TURN-SENDER TURN-TABLE) DODGE)"
    homing |= st.builds(
        f"(PROG3 {{}} {seek} (IF-SURPLUS {{}} TURN-LEFT))".format, selections, trees()
    )
    herding = trees() | trees().map(lambda tree: f"(IF-HELD (PROG2 TURN-CARRY SKIRT) {tree})")
    member = draw(
        st.sampled_from(
            [
                st.fixed_dictionaries({"homing": homing, "herding": herding}),
                st.fixed_dictionaries({"tree": homing}),
            ]
        )
    )
    count = draw(st.sampled_from([1, min(2, world["n_robots"]), world["n_robots"]]))
    members = draw(st.lists(member, min_size=count, max_size=count))
    roles = [robot % count for robot in range(world["n_robots"])] if count == 2 else None
    return ProgramPolicy(members, draw(st.none() | st.integers(0, 60)), roles), world


def compute_phase_measures(snapshots, target):
    """Return Cho and Zhang's measures of a phase, from its `snapshots`."""
    positions = np.array([snapshot.robots for snapshot in snapshots])
    return (
        np.abs(positions[-1] - target).max(axis=1).sum(),
        (positions[1:] != positions[:-1]).any(axis=2).sum(),
        sum(snapshot.collided.sum() for snapshot in snapshots[1:]),
        np.abs(positions[-1] - positions[0]).max(axis=1).sum(),
    )


@given(cases(), st.integers(0, 2**63 - 1), st.sampled_from([1, 32]))
@settings(max_examples=250)
def test_rollout_equals_the_pettingzoo_loop_and_plain_python(case, seed, copies):
    policy, world = case
    env = table_transport_v0.parallel_env(**world)
    observations, _ = env.reset(seed=seed)
    policy.reset(seed=seed, env=env if env.unwrapped.settings.is_extended else None)
    total, snapshots = 0.0, [env.snapshot()]
    texts, lineup = format_team(policy.team, policy.primitives), policy.as_teams.members[0]
    robots = [
        ReferenceRobot(
            texts[lineup[i % len(lineup)]], seed, i, env.observation_layout, policy.switch_after
        )
        for i in range(world["n_robots"])
    ]
    switch = math.inf
    while env.agents:
        actions = policy(observations)
        for robot, observation, action in zip(
            robots, observations.values(), actions.values(), strict=True
        ):
            assert np.array_equal(
                robot(
                    flatten_observation(observation)
                    if isinstance(observation, dict)
                    else observation
                ),
                action,
            )
        if any(robot.phase != "homing" for robot in robots):
            switch = min(switch, snapshots[-1].tick)
        observations, rewards, *_ = env.step(actions)
        total += rewards["robot_0"]
        snapshots.append(env.snapshot())

    # One episode is played alone, and 32 are played in lanes.
    results, last = rollout(policy, [seed] * copies, jobs=1, **world), snapshots[-1]
    assert (results.success[0], results.ticks[0], results.returns[0]) == (
        last.delivered,
        last.tick,
        total,
    )
    assert results.delivered_fraction[0] == np.mean(last.tables_delivered)
    switch = min(switch, last.tick)
    for phase, part, target in [
        (results.homing, snapshots[: switch + 1], snapshots[switch].table),
        (results.herding, snapshots[switch:], last.goal),
    ]:
        assert tuple(values[0] for values in vars(phase).values()) == compute_phase_measures(
            part, target
        )
    strays = [
        item.assignments < 0
        if "tables" in env.observation_layout
        else np.abs(item.robots - item.table).max(axis=1) > last.reach
        for item in snapshots[switch + 1 :]
    ]
    assert results.strays[0] == np.sum(strays)
    positions = np.array([item.robots for item in snapshots])
    by_tick = {
        "steps": (positions[1:] != positions[:-1]).any(axis=2),
        "collisions": [item.collided for item in snapshots[1:]],
        "carrying": [item.carrying for item in snapshots[1:]],
        "signals": [item.signals > 0 for item in snapshots[1:]],
    }
    for name, totals in vars(results.robots).items():
        assert np.array_equal(totals[-1], np.sum(by_tick[name], axis=0))


_CALLS = {"signals": 3, "sender_offsets": True}


@pytest.mark.parametrize(
    ("in_lanes", "jobs", "switch_after", "options"),
    [
        (True, 1, None, {}),
        (False, 3, 25, {"scouts": 2, "signals": 5}),
        (True, 3, 25, {"size": 16, "gate": True, "scouts": 1, "signals": 8, "carriers": 2}),
        (True, 1, 40, {"n_tables": 3, "carriers": [1, 2, 3], "sensor_range": 3} | _CALLS),
    ],
)
def test_population_rollout_equals_the_vector_env(
    monkeypatch, in_lanes, jobs, switch_after, options
):
    world = {"size": 10, "n_obstacles": 12, "n_robots": 5, "max_cycles": 70} | options
    small_settings = {"population": 40, "generations": 4, "cases": 20, "race": (), "pruning": 0}
    run = evolve(
        TableTransport(**world), members=1, primitives=BUILT_IN_NAMES, jobs=1, **small_settings
    )
    teams, seeds = Teams.from_forest(run.state.population, 2, 1), np.arange(37)
    monkeypatch.setattr(episodes, "prefers_lanes", lambda *_: in_lanes)
    worlds = Worlds.from_seeds(make_world_settings(**world), seeds)
    results, _ = episodes.play_teams(teams, switch_after, worlds, jobs)
    assert results["returns"].std() > 0.1
    assert results["skipped_ticks"].any()

    envs = table_transport_v0.vector_env(len(seeds), **world)
    for team_index, fused in enumerate(results):
        team = teams.forest(team_index).team(["homing", "herding"])
        policy = ProgramPolicy.of_team(team, switch_after)
        observations, _ = envs.reset(seed=seeds)
        policy.reset(seed=seeds, env=envs)
        running, totals = np.ones(len(seeds), bool), np.zeros((3, len(seeds)))
        while running.any():
            observations, rewards, delivered, truncated, infos = envs.step(policy(observations))
            totals += running * np.array([running, rewards, infos["collisions"]])
            running &= ~(delivered | truncated)
        collisions = fused["homing"]["collisions"] + fused["herding"]["collisions"]
        assert np.array_equal(totals, [fused["ticks"], fused["returns"], collisions])


def test_rollout_equals_the_vector_env_on_a_list_of_any_levels():
    level = ["paper", "scout", "gate", "warehouse", "recruit", {"signals": 2, "n_robots": 3}]
    world, seeds = {"level": level, "max_cycles": 80, "state": "compact"}, np.arange(48)
    seek = "(PROG3 TURN-TABLE TURN-SENDER DODGE)"
    seek = f"(PROG3 SELECT-BUSIEST (IF-THROUGH STOP SIGNAL-HEADING) {seek})"
    carry = "(PROG3 SIGNAL-CARRY (IF-SCOUT TURN-CARRY TURN-HEARD) (PROG2 TURN-GATE SKIRT))"
    policy = ProgramPolicy([{"homing": seek, "herding": carry}])
    results, envs = rollout(policy, seeds, **world), table_transport_v0.vector_env(48, **world)
    observations, infos = envs.reset(seed=seeds)
    policy.reset(seed=seeds, env=envs)
    assert np.array_equal(results.robots.steps > 0, infos["agent_mask"])
    running, totals = np.ones(len(seeds), bool), np.zeros((2, len(seeds)))
    while running.any():
        observations, rewards, delivered, truncated, _ = envs.step(policy(observations))
        totals += running * np.array([running, rewards])
        running &= ~(delivered | truncated)
    assert np.array_equal(totals, [results.ticks, results.returns])


_EXPEDITION = make_world_settings("expedition")


def make_random_observations(ticks=50, envs=100):
    """Return observations that are each valid on `expedition`, though not as a sequence."""
    rng, blocks = np.random.default_rng(0), _EXPEDITION.observation_layout
    observation = rng.integers(2, size=(ticks, envs, 1, _EXPEDITION.observation_size)).astype(
        np.float32
    )
    observation[..., blocks["robots"]] *= 1 - observation[..., blocks["obstacles"]]
    observation[..., blocks["heard"]] *= rng.random((ticks, envs, 1, 8)) < 0.2
    gate = observation[..., blocks["gate"]]
    for pair in (observation[..., 24:26], observation[..., 26:28], gate[..., :2], gate[..., 2:4]):
        offsets = rng.integers(-3, 4, pair.shape) // rng.integers(1, 4, (ticks, envs, 1, 1))
        pair[:] = offsets / (np.abs(offsets).max(-1, keepdims=True) + 4)
    table = observation[..., blocks["table"]]
    observation[..., blocks["table_near"]] = np.abs(table).max(-1, keepdims=True) < 0.25
    observation[..., blocks["goal"]] *= observation[..., blocks["scout"]]
    gate[..., 5] = np.abs(gate[..., :2]).max(-1) < 0.25
    gate[..., 4] = np.maximum(gate[..., 4], gate[..., 5])
    lifted = np.arange(ticks)[:, None, None, None] > ticks // 2
    observation[..., blocks["lifted"]] = lifted
    observation[..., blocks["held"]] *= lifted
    return observation


_OBSERVATIONS, _ENV = (
    make_random_observations(),
    table_transport_v0.parallel_env(level="expedition"),
)
# Few distinct primitives give many repeats, which exercise the rewrites.
_OF_KIND = {kind: [item for item in BUILT_IN if item.kind is kind] for kind in Kind}
_REPETITIVE_TREES = st.tuples(
    st.lists(st.sampled_from(_OF_KIND[Kind.MOVE]), min_size=1, max_size=2),
    st.lists(st.sampled_from(_OF_KIND[Kind.TURN]), max_size=3),
    st.lists(st.sampled_from(_OF_KIND[Kind.TEST]), max_size=3),
    st.lists(st.sampled_from(_OF_KIND[Kind.MEMORY] + _OF_KIND[Kind.SIGNAL]), max_size=2),
).flatmap(lambda kinds: trees(sum(kinds, _OF_KIND[Kind.SEQUENCE]), leaves=30))


def act_on_random_observations(policy):
    policy.reset(seed=np.arange(_OBSERVATIONS.shape[1]), env=_ENV)
    return np.array([policy(observations) for observations in _OBSERVATIONS])


@given(_REPETITIVE_TREES)
@settings(max_examples=300)
def test_simplified_keeps_every_action(tree):
    policy = ProgramPolicy([{"homing": tree, "herding": tree}])
    simplified = policy.simplified()
    assert simplified.size <= policy.size
    assert np.array_equal(*map(act_on_random_observations, (simplified, policy)))


@given(_REPETITIVE_TREES | trees())
@settings(max_examples=150)
def test_jump_table_equals_the_reference_interpreter(tree):
    folded, stepwise = ProgramPolicy([{"tree": tree}]), ProgramPolicy([{"tree": tree}])
    stepwise._table = JumpTable.from_teams(stepwise.as_teams, stepwise=True)
    actions = act_on_random_observations(folded)
    assert np.array_equal(actions, act_on_random_observations(stepwise))
    for env in range(3):
        robot = ReferenceRobot({"tree": tree}, env, 0, _EXPEDITION.observation_layout)
        assert [robot(observation) for observation in _OBSERVATIONS[:, env, 0]] == actions[
            :, env, 0
        ].tolist()


def test_policy_rejects_a_team_over_the_node_limit(monkeypatch):
    monkeypatch.setattr("teamgp.gp_agents.programs.jump_table.MAX_PROGRAM_NODES", 5)
    with pytest.raises(ValueError, match="nodes of a team's programs"):
        ProgramPolicy([{"tree": "(PROG2 STOP STOP)"}] * 2)
