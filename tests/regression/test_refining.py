import numpy as np
import pytest

from teamgp.core.compiler.rows import to_row_blocks
from teamgp.gp_agents.evolution.variation import Breeder
from teamgp.gp_agents.expressions.builtin import BUILTINS
from teamgp.gp_agents.expressions.evaluator import evaluate_blocks
from teamgp.gp_agents.expressions.functions import make_expression_primitives
from teamgp.gp_agents.genome.syntax import format_tree, parse_tree
from teamgp.gp_agents.genome.trees import Forest, measure_depth
from teamgp.gp_agents.optimizers.least_squares.levenberg_marquardt import Sample
from teamgp.regression.refinement.refiner import Refiner
from teamgp.regression.settings import RegressionSettings

PRIMITIVES = make_expression_primitives([item.name for item in BUILTINS.values()], ["a", "b"])
TABLE = np.random.default_rng(0).uniform(-1, 1, (90, 2))
A, B = TABLE.T
BOX = np.array([[-1.0, 1.0]] * 2)


def refine_trees(forest, target=A, **settings):
    if isinstance(forest, str):
        forest = Forest.from_trees([parse_tree(forest, PRIMITIVES)])
    blocks, padded, weight, _ = Sample.from_table(TABLE, target)
    refiner = Refiner(forest, PRIMITIVES, RegressionSettings().with_changes(settings), BOX, 0)
    refiner.refine(np.arange(len(forest)), Sample(blocks, padded[None], weight[None]), 1)
    return refiner.to_forest()


def evaluate_forest(forest, table=TABLE):
    return evaluate_blocks(forest, np.arange(len(forest)), to_row_blocks(table))[:, : len(table)]


def make_random_trees(count, primitives=PRIMITIVES, **settings):
    breeder = Breeder(RegressionSettings().with_changes(settings), primitives, 1, 1)
    return breeder.create_population(count, 0)


@pytest.mark.parametrize(
    ("tree", "target", "constants"),
    [
        ("(- (* 1 a) (/ 1 (+ b 4)))", 3 * A - 2 / (B + 3), [3, 2, 3]),
        ("(* 1 (sin (* a 1)))", 2 * np.sin(1.5 * A), [2, 1.5]),
        (
            "(if a (exp (* b 1)) (max b 0))",
            np.where(A > 0, np.exp(B / 2), np.maximum(B, 0.2)),
            [0.5, 0.2],
        ),
    ],
)
def test_tuning_finds_the_constants(tree, target, constants):
    nodes = refine_trees(tree, target, tuning_steps=50).nodes
    assert nodes["value"][nodes["op"] == 0] == pytest.approx(constants, rel=1e-7)


def test_a_graft_adds_the_missing_term():
    target, forest = 2 * A - 3 * B + 1, Forest.from_trees([parse_tree("a", PRIMITIVES)])
    grown = refine_trees(forest, target, tuning_steps=10, grafts=31, size_penalty=0.001)
    assert evaluate_forest(grown)[0] == pytest.approx(target)


def test_refining_never_fits_worse_and_keeps_the_limits():
    limits, target = {"max_nodes": 15, "max_depth": 4}, np.sin(3 * A) * B
    before = make_random_trees(500, **limits)
    after = refine_trees(before, target, tuning_steps=3, grafts=8, **limits)
    with np.errstate(all="ignore"):
        old, new = (((evaluate_forest(item) - target) ** 2).sum(axis=1) for item in (before, after))
    assert not (new > old * (1 + 1e-9)).any()
    assert np.mean(new < 0.6 * old) > 0.5
    assert np.isfinite(after.nodes["value"]).all()
    assert after.sizes.max() <= 15
    for tree in map(after.__getitem__, range(len(after))):
        assert measure_depth(tree) <= 4
        assert parse_tree(format_tree(tree, PRIMITIVES), PRIMITIVES).tolist() == tree.tolist()


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        ("(/ b (- a 0.123))", "b"),
        ("(/ b (* (- a 0.123) (- a 0.123)))", "b"),
        ("(/ b (+ (+ a b) 1.999))", "b"),
        ("(log (cos (* a 2.0)))", "(cos (* a 2.0))"),
        ("(/ b (+ a 1.001))", None),
        ("(/ b (+ (+ (* a a) (* b b)) 0.01))", None),
        ("(/ b (+ (- (* a a) a) 0.3))", None),
        ("(log (cos a))", None),
    ],
)
def test_removes_only_divisions_with_poles(tree, expected):
    assert format_tree(refine_trees(tree, forbid_poles=True)[0], PRIMITIVES) == (expected or tree)


def test_no_remaining_denominator_changes_sign():
    names = ["+", "-", "*", "/", "/", "sin", "cos", "log", "sqrt", "abs", "tanh", "min", "max"]
    trees = make_random_trees(2000, make_expression_primitives(names, ["a", "b"]), constant_range=3)
    nodes = refine_trees(trees, np.sin(3 * A), forbid_poles=True, tuning_steps=2, grafts=4).nodes
    divisions = np.flatnonzero(nodes["op"] == parse_tree("(/ a b)", PRIMITIVES)["op"][0])
    starts = divisions + 1 + nodes["length"][divisions + 1]
    denominators = Forest.from_trees(
        [nodes[start : start + nodes["length"][start]] for start in starts]
    )
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 41)] * 2), -1).reshape(-1, 2)
    values = evaluate_forest(denominators, grid)
    assert np.count_nonzero(np.ptp(values, axis=1)) > 200
    assert ((values > 0).all(axis=1) | (values < 0).all(axis=1)).all()
