"""Trees and controllers as text."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from teamgp.gp_agents import ProgramPolicy, RegressionPolicy, load_policy, parse_policy, rollout
from teamgp.gp_agents.expressions.builtin import ADD
from teamgp.gp_agents.expressions.functions import make_expression_primitives
from teamgp.gp_agents.genome.building import make_call, make_constant, make_input, substitute_inputs
from teamgp.gp_agents.genome.nodes import Node, to_node, to_tree
from teamgp.gp_agents.genome.syntax import convert_tree, format_tree, parse_tree
from teamgp.gp_agents.programs.primitives import PRIMITIVES

CANONICAL = """format = 3
task = "table-transport"

[[members]]
homing = "(PROG2 TURN-TABLE AVOID)"
herding = "(IF-TABLE (PROG2 TURN-GOAL AVOID) (PROG2 TURN-TABLE AVOID))"
"""


def test_canonical_file_round_trips():
    assert parse_policy(CANONICAL).to_toml() == CANONICAL


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CANONICAL.replace("\n", "\r\n"),
        "\n\n" + CANONICAL.replace("\n", "  \n\n\t  "),
        CANONICAL.lower(),
        CANONICAL.replace("IF-TABLE", "IF_TABLE").replace(" AVOID", " ( Avoid ) "),
        CANONICAL.replace('"(IF-TABLE ', '"""\n(IF-TABLE\n  ').replace(
            '))"', '))\n"""  # a comment'
        ),
    ],
)
def test_parser_ignores_bom_whitespace_and_case(tmp_path, text):
    (tmp_path / "team.toml").write_bytes(text.encode())
    assert load_policy(tmp_path / "team.toml").to_toml() == CANONICAL


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("IF-TABLE", "IF-TABEL", "member 1, herding: column 2: .* did you mean 'IF-TABLE'"),
        ("TURN-GOAL AVOID", "AVOID", "column 11: PROG2 takes 2 arguments and has 1"),
        ('AVOID))"', 'AVOID)"', "column 1: this '\\(' is never closed"),
        ('AVOID)"\nh', 'AVOID))"\nh', "closes nothing"),
        ('AVOID)"\nh', 'AVOID) STOP"\nh', "after the end"),
        ('"(PROG2 TURN-TABLE AVOID)"', '"PROG2"', r"write \(PROG2 ...\)"),
        ('"(PROG2 TURN-TABLE AVOID)"', '""', "empty"),
        ('"(PROG2 TURN-TABLE AVOID)"', "3", "must be text"),
        ('"(PROG2 TURN-TABLE AVOID)"', "(PROG2 STOP STOP)", "line 5"),
        ("herding", "herdin", "unknown tree 'herdin'; did you mean 'herding'"),
        ("herding", "#", "has no 'herding'"),
        ("format = 3", "format = 4", "newer teamgp"),
        ("format = 3", "", "expected format = 3"),
        ("format = 3", "format = 3\nswitch_afer = 3", "did you mean 'switch_after'"),
        ("format = 3", "format = 3\nswitch_after = -3", "switch_after"),
        ("table-transport", "transport", "did you mean 'table-transport'"),
        ("[[members]]", "[members]", "no members"),
    ],
)
def test_syntax_error_names_file_position_and_cause(tmp_path, old, new, cause):
    (tmp_path / "team.toml").write_text(CANONICAL.replace(old, new))
    with pytest.raises(ValueError, match=rf"team\.toml: .*{cause}"):
        load_policy(tmp_path / "team.toml")


def test_oversized_files_and_trees_are_rejected(tmp_path):
    with (tmp_path / "big.toml").open("wb") as file:
        file.truncate(2**24 + 1)
    with pytest.raises(ValueError, match="the limit is 16,777,216"):
        load_policy(tmp_path / "big.toml")
    with pytest.raises(ValueError, match="more than 100,000 nodes"):
        parse_tree("(PROG2 STOP " * 50_000 + "STOP" + ")" * 50_000, PRIMITIVES)


def test_tree_of_depth_5000_parses_runs_prints_simplifies_and_pickles():
    deep = "(IF-ROBOT STOP " * 5000 + "(PROG2 TURN-TABLE AVOID)" + ")" * 5000
    policy = pickle.loads(pickle.dumps(ProgramPolicy([{"tree": deep}])))
    assert deep in policy.to_toml()
    shallow = ProgramPolicy([{"tree": "(IF-ROBOT STOP (PROG2 TURN-TABLE AVOID))"}])
    returns = rollout([policy, policy.simplified(), shallow], range(3)).returns
    assert (returns == returns[0]).all()
    counter = pickle.loads(pickle.dumps(RegressionPolicy(["(+ 1 " * 5000 + "x" + ")" * 5000])))
    assert counter(np.array([2.0])).tolist() == [5002]


@given(st.floats(allow_nan=False, allow_infinity=False), st.text(min_size=1))
def test_constants_and_input_names_round_trip_exactly(value, name):
    primitives = make_expression_primitives(["+"], [name])
    tree = parse_tree("(+ 0 0)", primitives)
    tree["value"][1], tree[2] = value, primitives.terminals[0]
    saved = RegressionPolicy([format_tree(tree, primitives)], inputs=[name]).to_toml()
    assert parse_policy(saved).team[0]["tree"].tobytes() == tree.tobytes()


TOKENS = st.sampled_from(["(", ")", "(PROG2", "(if_goal", "stop", "AVOID", "\n", '"', "1.5", "\\"])


@given(st.lists(TOKENS | st.text(max_size=3), max_size=12).map(" ".join))
def test_arbitrary_text_parses_or_reports_column(text):
    try:
        tree = parse_tree(text, PRIMITIVES)
    except ValueError as error:
        message = str(error)
    else:
        message = "column"
        assert np.array_equal(parse_tree(format_tree(tree, PRIMITIVES), PRIMITIVES), tree)
    assert "column" in message


@given(st.integers(0, len(CANONICAL)), st.integers(0, 12), TOKENS | st.text(max_size=4))
def test_edited_file_parses_or_raises_value_error(offset, deleted_count, inserted):
    try:
        policy = parse_policy(CANONICAL[:offset] + inserted + CANONICAL[offset + deleted_count :])
    except ValueError:
        return
    assert parse_policy(policy.to_toml()).to_toml() == policy.to_toml()
    assert rollout(policy, [0], jobs=1).ticks[0] > 0


def test_conversions_match_names_at_depth_5000():
    source = make_expression_primitives(None, ["a", "b c"])
    target = make_expression_primitives(["+"], ["unused", "b c", "a"])
    text = "(+ a " * 5000 + '(+ "b c" 0.1)' + ")" * 5000
    tree, expected = parse_tree(text, source), parse_tree(text, target)
    assert convert_tree(tree, source, target).tobytes() == expected.tobytes()
    assert to_tree(to_node(tree, source), target).tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (Node("sin", Node("a")), "unknown primitive 'sin'"),
        (Node("+", Node("a")), "takes 2 arguments and has 1"),
        (Node("a", Node("a")), "unknown primitive 'a'"),
        (Node(float("nan")), "not a number"),
    ],
)
def test_node_conversion_rejects_invalid_tree(node, message):
    with pytest.raises(ValueError, match=message):
        to_tree(node, make_expression_primitives(["+"], ["a"]))


def test_substitute_inputs_updates_subtree_lengths():
    primitives = make_expression_primitives(None, ["a", "b"])
    replacements = [make_call(ADD, make_input(1), make_constant(2)), make_input(0)]
    tree = substitute_inputs(parse_tree("(* a (sin b))", primitives), replacements)
    assert tree.tobytes() == parse_tree("(* (+ b 2) (sin a))", primitives).tobytes()
