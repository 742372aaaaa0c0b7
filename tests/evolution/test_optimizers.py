"""The `Optimizer` protocol: proposals, priorities and checkpointed state."""

from dataclasses import dataclass

import numpy as np
import pytest

from teamgp.gp_agents import Forest, evolve
from teamgp.gp_agents.evolution.optimizer import Optimizer, Proposal
from teamgp.gp_agents.expressions.builtin import ADD
from teamgp.gp_agents.genome.building import make_chain, make_input

NO_BREEDING = {"crossover_rate": 0, "mutation_rate": 0, "initial_depth": 1}


@dataclass
class SumState:
    term_count: int
    error: float


class SumExtender(Optimizer):
    """Proposes `x + x + ...`, with one more term until the error is 0."""

    state_type = SumState

    def ask(self, teams, generation):
        self.state = self.state or SumState(2, np.inf)
        self.state.term_count += self.state.error > 0
        terms = [make_input(0)] * self.state.term_count
        return Proposal(Forest.from_trees([make_chain(ADD, terms)]))

    def tell(self, errors):
        self.state.error = errors.mean()


@pytest.fixture
def make_task(Counting):
    def make(*optimizer_types):
        class Optimized(Counting):
            def make_optimizers(self):
                return [optimizer_type() for optimizer_type in optimizer_types]

        return Optimized((7,))

    return make


def list_champion_errors(run):
    return [round(row["champion_fitness"] - 0.01 * row["champion_size"]) for row in run.history]


def test_new_optimizer_needs_one_class_and_one_registration(make_task):
    assert list_champion_errors(evolve(make_task(), **NO_BREEDING)) == [5] * 6
    assert list_champion_errors(evolve(make_task(SumExtender), **NO_BREEDING)) == [4, 3, 2, 1, 0, 0]


def test_optimizer_state_is_checkpointed(make_task, outcome, tmp_path):
    evolve(make_task(SumExtender), generations=2, out=tmp_path, **NO_BREEDING)
    resumed = evolve(make_task(SumExtender), generations=6, out=tmp_path, resume=True)
    assert outcome(resumed) == outcome(evolve(make_task(SumExtender), **NO_BREEDING))


def test_mismatched_state_restarts_only_the_optimizer(make_task, tmp_path, monkeypatch):
    @dataclass
    class NewState(SumState):
        added_field: int = 0

    evolve(make_task(SumExtender), generations=2, out=tmp_path, **NO_BREEDING)
    monkeypatch.setattr(SumExtender, "state_type", NewState)
    resumed = evolve(make_task(SumExtender), generations=3, out=tmp_path, resume=True)
    assert list_champion_errors(resumed) == [4, 3, 3]
    assert resumed.state.task_state["optimizer.SumExtender.term_count"] == 3


def test_higher_priority_suspends_other_optimizers(make_task):
    class Pretrainer(Optimizer):
        def get_priority(self, generation):
            return 1 if len(generation.history) < 2 else -1

        def ask(self, teams, generation):
            assert (len(generation.history) < 2, generation.optimizer_count) == (True, 1)

    run = evolve(make_task(Pretrainer, SumExtender), **NO_BREEDING)
    assert list_champion_errors(run) == [5, 5, 4, 3, 2, 1]


@pytest.mark.parametrize(("in_place", "cause"), [(False, "max_nodes"), (True, "in place of 30")])
def test_invalid_proposal_is_rejected(make_task, in_place, cause):
    class Oversized(Optimizer):
        def ask(self, teams, generation):
            return Proposal(Forest.from_trees([make_chain(ADD, [make_input(0)] * 20)]), in_place)

    with pytest.raises(ValueError, match=f"Oversized.ask returned .*{cause}"):
        evolve(make_task(Oversized))


def test_task_is_told_whether_it_validates(Counting):
    calls = []

    class Seeded(Counting):
        n_cases = None

        def errors(self, teams, cases):
            calls.append((self.is_validating, len(cases)))
            return super().errors(teams, cases)

    evolve(Seeded(), generations=2, cases=3, validation_cases=5)
    assert calls == [(False, 3), (True, 5)] * 2
