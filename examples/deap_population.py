"""DEAP breeds the trees, and `rollout` scores each generation in one call. Usage: [GENERATIONS]"""

import operator
import random
import sys

from deap import algorithms, base, creator, gp, tools

from teamgp.gp_agents import ProgramPolicy, rollout

primitives = gp.PrimitiveSet("robot", 0)
for name in ["IF-OBSTACLE", "IF-ROBOT", "IF-TABLE", "IF-HELD", "PROG2"]:
    primitives.addPrimitive(None, 2, name)
for name in ["SKIRT", "DODGE", "STOP", "TURN-TABLE", "TURN-GOAL"]:
    primitives.addTerminal(None, name)
creator.create("Return", base.Fitness, weights=(1.0,))
creator.create("Program", gp.PrimitiveTree, fitness=creator.Return)


def to_policy(program):
    stack = []
    for node in reversed(program):
        children = [stack.pop() for _ in range(node.arity)]
        stack.append(f"({' '.join([node.name, *children])})")
    return ProgramPolicy([{"tree": stack.pop()}])


def generate_subtree(pset, type_):
    return gp.genGrow(pset, 0, 2)


toolbox, limit_height = base.Toolbox(), gp.staticLimit(operator.attrgetter("height"), 8)
toolbox.register("mate", limit_height(gp.cxOnePoint))
toolbox.register(
    "mutate", limit_height(lambda tree: gp.mutUniform(tree, generate_subtree, primitives))
)

random.seed(0)
population = [creator.Program(gp.genHalfAndHalf(primitives, 1, 3)) for _ in range(200)]
for generation in range(int(sys.argv[1]) if len(sys.argv) > 1 else 20):
    episodes = rollout([to_policy(program) for program in population], seeds=range(32))
    for program, returns in zip(population, episodes.returns, strict=True):
        program.fitness.values = (returns.mean(),)
    print(f"generation {generation}: the best delivers {episodes.success.mean(axis=1).max():.0%}")
    parents = tools.selTournament(population, len(population), tournsize=5)
    population = algorithms.varAnd(parents, toolbox, cxpb=0.7, mutpb=0.3)
