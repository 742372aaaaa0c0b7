"""For every kind of space, a policy, its `predict`, its file and its export agree."""

import ast
import pickle
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from teamgp.gp_agents import EnvPolicy, evolve, parse_policy
from teamgp.gp_agents.control.layout import AgentSpaces, Header, PhaseTest, TeamLayout
from teamgp.gp_agents.control.spaces.base import (
    SPACE_KINDS,
    ActionDecoder,
    ObservationEncoder,
    SpaceKind,
    describe_space,
    register_space,
)

SCALAR = spaces.Box(-9, 9, (1,))
SHAPES = st.sampled_from([(), (1,), (3,), (2, 2)])


@st.composite
def draw_multi_discrete(draw):
    shape = draw(SHAPES.filter(bool))
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    dtype = draw(st.sampled_from([np.int64, np.int8]))
    return spaces.MultiDiscrete(rng.integers(1, 5, shape), dtype, start=rng.integers(-3, 3, shape))


@st.composite
def draw_box(draw):
    floats = [(-1, 2), (0.1, 0.1), (-np.inf, np.inf), (0, np.inf), (-np.inf, 3)]
    options = [(*bounds, dtype) for bounds in floats for dtype in (np.float32, np.float64)]
    options += [(0, 255, np.uint8), (-3, 4, np.int32), (-np.inf, np.inf, np.int64)]
    low, high, dtype = draw(st.sampled_from(options))
    return spaces.Box(low, high, draw(SHAPES), dtype)


def nest_spaces(parts):
    keys = st.sampled_from(["a", "b c", "agent", "it's", 'é"\\'])
    tuples = st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
    return tuples | st.dictionaries(keys, parts, min_size=1, max_size=3).map(spaces.Dict)


DISCRETE = st.builds(spaces.Discrete, st.integers(1, 5), start=st.integers(-3, 3))
BINARY = st.builds(spaces.MultiBinary, SHAPES.filter(bool))
SPACES = st.recursive(
    DISCRETE | draw_multi_discrete() | BINARY | draw_box(), nest_spaces, max_leaves=4
)


def make_header(spaces_by_agent, **options):
    groups = [
        AgentSpaces([name], describe_space(observation, False), describe_space(action, True))
        for name, (observation, action) in spaces_by_agent.items()
    ]
    return Header(agents=groups, **options)


def make_random_policy(header, member_count, rng):
    input_count = TeamLayout(header).widest_encoder.size
    header.input_names = [f"in{index}" for index in range(input_count)]
    input_names = header.input_names[:4] + [f"m{index}" for index in range(header.memory)]

    def make_tree():
        (a, b), (x, y, z) = (
            rng.normal(size=2),
            rng.choice([*input_names, header.input_names[-1]], 3),
        )
        return f"(+ (* {a} (- {x} {y})) (if {z} {b} (/ {x} {y})))"

    names = TeamLayout(header).tree_names
    return EnvPolicy([{name: make_tree() for name in names} for _ in range(member_count)], header)


def sample_mask(space, rng):
    """Return a mask in the layout of `space.sample`, which allows at least one option."""
    if isinstance(space, spaces.Dict):
        return {key: sample_mask(part, rng) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(sample_mask(part, rng) for part in space)
    if isinstance(space, spaces.MultiDiscrete):
        return tuple(sample_mask(space[index], rng) for index in range(len(space.nvec)))
    if isinstance(space, spaces.Discrete):
        return (np.arange(space.n) == rng.integers(space.n)).astype(np.int8)
    return (
        rng.integers(2, size=space.shape, dtype=np.int8)
        if type(space) is spaces.MultiBinary
        else None
    )


def assert_mask_obeyed(space, mask, action):
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key in space if isinstance(space, spaces.Dict) else range(len(space)):
            assert_mask_obeyed(space[key], mask[key], action[key])
    elif mask is not None:  # each mask of `sample_mask` allows exactly one action
        assert np.array_equal(action, space.sample(mask))


def load_export(policy):
    scope = {}
    exec(policy.to_numpy(), scope)
    return scope["act"]


def assert_equal_actions(space, actual, expected):
    assert space.contains(actual)
    assert np.array_equal(spaces.flatten(space, actual), spaces.flatten(space, expected))


@settings(max_examples=30, phases=[Phase.generate])  # shrinking would take minutes
@given(SPACES, SPACES, st.sampled_from(["flat", "named"]), st.booleans(), st.integers(0, 2**16))
def test_single_agent_forms_agree(observation_space, action_space, inputs, is_masked, seed):
    rng = np.random.default_rng(seed)
    cooperation = str(rng.choice(["median", "mean"]))
    agents = {"agent": (observation_space, action_space)}
    header = make_header(agents, inputs=inputs, cooperation=cooperation, ordered=seed % 2 == 1)
    policy = make_random_policy(header, rng.integers(1, 5), rng)
    act = load_export(policy)
    copies = [parse_policy(policy.to_toml()), pickle.loads(pickle.dumps(policy))]
    observation_space.seed(seed)
    observations = [observation_space.sample() for _ in range(3)]
    masks = [sample_mask(action_space, rng) if is_masked else None for _ in observations]
    empty_batch = create_empty_array(observation_space, 3)
    batch = concatenate(observation_space, observations, empty_batch)
    batch_actions, _ = policy.predict(batch, action_masks=masks)
    assert batch_space(action_space, 3).contains(batch_actions)
    rows = iterate(batch_space(action_space, 3), batch_actions)
    for observation, mask, row in zip(observations, masks, rows, strict=True):
        infos = {"action_mask": mask}
        expected = policy(observation, infos=infos)
        if inputs == "flat":
            flattened = spaces.flatten(observation_space, observation)
            assert policy.layout.widest_encoder.encode([observation])[0] == pytest.approx(flattened)
        if is_masked:
            assert_mask_obeyed(action_space, mask, expected)
        assert np.array_equal(
            spaces.flatten(action_space, row), spaces.flatten(action_space, expected)
        )
        for actual in [
            policy.predict(observation, action_masks=mask)[0],
            act(observation, infos=infos),
            act(observation, mask=mask),
            *(duplicate(observation, infos=infos) for duplicate in copies),
        ]:
            assert_equal_actions(action_space, actual, expected)


@settings(max_examples=15, phases=[Phase.generate])
@given(
    st.lists(st.tuples(SPACES, SPACES), min_size=2, max_size=2), st.booleans(), st.integers(0, 99)
)
def test_multi_agent_forms_agree(agent_spaces, is_shared, seed):
    rng, agents = np.random.default_rng(seed), dict(zip(["it's", 7], agent_spaces, strict=True))
    phases = [PhaseTest("first", "(- x0 0.5)"), PhaseTest("second")]
    options = {"phases": phases, "memory": seed % 3, "ordered": seed % 2 == 1}
    header = make_header(agents, sharing="shared" if is_shared else "each", **options)
    policy = make_random_policy(header, 2, rng)
    act, loaded, memory = load_export(policy), parse_policy(policy.to_toml()), {}
    unpickled = pickle.loads(pickle.dumps(policy))
    for space, _ in agent_spaces:
        space.seed(seed)
    for present in (["it's"], ["it's", 7], ["it's", 7], [7]):
        observations = {agent: agents[agent][0].sample() for agent in present}
        masks = {agent: sample_mask(agents[agent][1], rng) for agent in present}
        infos = {agent: {"action_mask": mask} for agent, mask in masks.items()}
        expected = policy(observations, infos=infos)
        for actions in (
            act(observations, infos=infos, memory=memory),
            loaded.predict(observations, action_masks=masks)[0],
            unpickled(observations, infos=infos),
        ):
            assert list(actions) == present
            for agent in present:
                assert_equal_actions(agents[agent][1], actions[agent], expected[agent])
                assert_mask_obeyed(agents[agent][1], masks[agent], actions[agent])


def make_policy(observation_space, action_space, trees, **options):
    header = make_header({"agent": (observation_space, action_space)}, inputs="named", **options)
    return EnvPolicy([{f"out{index}": tree for index, tree in enumerate(trees)}], header)


def test_export_reads_discrete_state_and_imports_no_other_package():
    policy = make_policy(
        spaces.Discrete(16), spaces.Discrete(3), ["0.5", "(== state 3)", "(< 9 state)"]
    )
    act = load_export(policy)
    assert [act(state) for state in range(16)] == [0, 0, 0, 1] + [0] * 6 + [2] * 6
    imported = {
        getattr(node, "module", None) or node.names[0].name
        for node in ast.walk(ast.parse(policy.to_numpy()))
        if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert imported <= {"numpy", "collections.abc", *sys.stdlib_module_names}
    with pytest.raises(ValueError, match="has 16 numbers, but its space has 1"):
        act(np.eye(16)[3])


def test_vector_info_padding_is_not_a_mask():
    policy = make_policy(SCALAR, spaces.Discrete(3), ["1", "2", "3"])
    masks, has_mask = np.int8([[1, 1, 0], [0, 0, 0]]), np.array([True, False])
    infos = {"action_mask": masks, "_action_mask": has_mask}
    assert policy(np.zeros((2, 1)), infos=infos).tolist() == [1, 2]
    assert policy(np.zeros((2, 1)), infos=[{"action_mask": masks[0]}, {}]).tolist() == [1, 2]

    header = make_header({"agent": (SCALAR, spaces.Dict(gear=spaces.Discrete(3)))})
    nested = EnvPolicy([{f"gear[{index}]": str(index) for index in range(3)}], header)
    infos = {"action_mask": {"gear": masks, "_gear": has_mask}, "_action_mask": np.ones(2, bool)}
    assert nested(np.zeros((2, 1)), infos=infos)["gear"].tolist() == [1, 2]


@pytest.mark.parametrize("key", ["action_mask", "action_masks", "mask"])
def test_mask_key_spellings_are_obeyed(key):
    policy = make_policy(SCALAR, spaces.Discrete(3), ["3", "2", "1"])
    infos = {key: np.int8([0, 1, 1])}
    assert policy(np.zeros(1), infos=infos) == load_export(policy)(np.zeros(1), infos=infos) == 1
    assert policy(np.zeros(1), infos={"mask": np.zeros((4, 4))}) == 0


def test_unsupported_part_error_names_key_and_wrapper():
    class MissionSpace(spaces.Space):
        pass

    with pytest.raises(ValueError, match=r"MissionSpace at observation\['mission'\].*FilterObs"):
        describe_space(spaces.Dict(image=SCALAR, mission=MissionSpace()), is_action=False)


@pytest.mark.parametrize(
    "description",
    [
        {"type": "Text"},
        {"type": "Discrete"},
        {"type": "Discrete", "n": 0},
        {"type": "Discrete", "n": 2.5},
        {"type": "Discrete", "n": 10**12},
        {"type": "MultiDiscrete", "n": [2, 2], "start": [0, 0, 0]},
        {"type": "MultiBinary", "shape": [10**6, 10**6]},
        {"type": "Box", "shape": [-2, -2]},
        {"type": "Tuple", "parts": []},
        {"type": "Tuple", "parts": [3]},
        {"type": "Dict", "keys": ["a", "a"], "parts": [{"type": "Discrete", "n": 2}] * 2},
        {"type": "Dict", "keys": [1], "parts": [{"type": "Discrete", "n": 2}]},
    ],
)
def test_malformed_description_is_rejected(description):
    valid = {"type": "Discrete", "n": 2}
    for observation, action in [(description, valid), (valid, description)]:
        with pytest.raises(ValueError, match="space"):
            TeamLayout(Header(agents=[AgentSpaces(["agent"], observation, action)]))


@pytest.mark.parametrize(
    ("observation_space", "trees", "expected"),
    [
        (
            SCALAR,
            ["(+ (+ x0 (* 3 x0)) 1)", "(* 4 x0)", "(- 0 x0)"],
            {"out0": "4 * x0 + 1", "out2": None},
        ),
        (SCALAR, ["x0", "x0", "(- x0 1)"], {"out0": "x0"}),
        (SCALAR, ["1", "0", "(if (- x0 1000) 2 0)"], {"out0": "1", "out2": None}),
        (spaces.Discrete(4), ["1.5", "(- state 9)", "state"], {"out0": "1.5", "out2": "state"}),
    ],
)
def test_show_collects_terms_and_omits_dominated_outputs(observation_space, trees, expected):
    policy = make_policy(observation_space, spaces.Discrete(3), trees)
    lines = list(policy.iter_text_lines())
    formulas = dict(line.split(": ") for line in lines if line.startswith("out"))
    assert formulas.keys() == expected.keys()
    assert all(text in (None, formulas[name]) for name, text in expected.items())
    assert not any("for out1" in line for line in lines)
    assert any("cannot affect the action: out1" in line for line in lines)
    masked = make_policy(observation_space, spaces.Discrete(3), trees, masks_in_info=True)
    for all_lines in (masked.iter_text_lines(), policy.iter_text_lines(simplify=False)):
        assert sum(line.startswith("out") for line in all_lines) == 3


def test_show_prints_more_digits_for_large_terms():
    policy = make_policy(SCALAR, SCALAR, ["(- (* 0.001 x0) 1700012.25)"])
    assert "out0: 0.001 * x0 - 1700012.25" in policy.iter_text_lines()


class Phasor(spaces.Space):
    """Complex numbers: a kind of space that teamgp does not know."""

    def contains(self, value):
        return isinstance(value, complex)


class PhasorInputs(ObservationEncoder):
    size = 2

    def encode(self, observations):
        return np.array([[value.real, value.imag] for value in observations])


class PhasorActions(ActionDecoder):
    n_outputs, action_size, tree_counts = 2, 2, (1, 1)

    def decode(self, outputs, cooperation, masks):
        return outputs[:, :, :2].mean(axis=1)

    def to_actions(self, numbers):
        return [complex(*row) for row in numbers]

    def describe_rules(self, target, tree_names):
        return [f"{target} = {tree_names[0]} + i * {tree_names[1]}"]


class PhasorEnv(gymnasium.Env):
    observation_space = action_space = spaces.Tuple([Phasor(), spaces.Discrete(3)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.target = complex(*self.np_random.normal(size=2))
        return (self.target, 1), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return (self.target, 1), -abs(action[0] - self.target), True, False, {}


def test_new_kind_of_space_needs_one_registration(request):
    register_space(SpaceKind(Phasor, lambda *_: {}, PhasorInputs, PhasorActions))
    request.addfinalizer(lambda: SPACE_KINDS.pop("Phasor"))
    options = {"population": 10, "generations": 2, "cases": 2, "validation_cases": 2, "jobs": 1}
    policy = evolve(PhasorEnv, "breeding", **options).policy
    expected = policy((1 + 2j, 0))
    assert PhasorEnv.action_space.contains(expected)
    assert parse_policy(policy.to_toml())((1 + 2j, 0)) == expected
    assert load_export(policy)((1 + 2j, 0)) == expected
    assert "action[0] = out0 + i * out1" in policy.iter_text_lines()
