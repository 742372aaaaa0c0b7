"""One trial of Soule's questions on the robots, and the settings of each setup."""

from typing import Any

import numpy as np

from ...core.arrays import Array
from ...gp_agents import ProgramPolicy, TableTransport, evolve, rollout
from ...gp_agents.controller_file import format_team
from ...gp_agents.programs.presets import TransportSettings
from ...gp_agents.programs.primitives import BASIC_NAMES
from ..scoring.evaluation import Evaluation
from ..scoring.protocol import evaluate
from ..scoring.transport_scores import compute_delivery_scores
from .trials import Trial

SHARED = "shared program"
SETUPS: dict[str, dict[str, Any]] = {
    SHARED: {"team_choice": "single"},
    "evolved together": {"team_choice": "together"},
    "separate populations": {"team_choice": "populations"},
    "drawn teammates": {"team_choice": "drawn"},
    "diverging clones": {"team_choice": "diverging"},
    "roles in turn": {"team_choice": "roles"},
    "leave one out": {"team_choice": "leave-one-out"},
}
EXTRA_PRIMITIVES = {
    "paper": (),
    "scout": ("IF-SCOUT", "SIGNAL-HEADING", "SIGNAL-CARRY", "IF-HEARD", "TURN-HEARD"),
    "gate": ("TURN-PLATE", "TURN-GATE", "TURN-CARRY-GATE", "IF-PLATE", "IF-OPEN", "IF-THROUGH"),
}
"""By level."""
# The study has settings of its own, so that tuning a preset cannot change its findings. It has no
# race, because some schemes cannot use one.
_SETTINGS = TransportSettings(
    primitives=BASIC_NAMES,
    members=4,
    team_crossover="one",
    diverge_after=30,
    population=200,
    generations=1_000_000,  # max_work ends the run
    initial_depth=3,
    max_nodes=30,
    crossover_rate=0.5,
    mutation_rate=0.5,
    tournament_size=5,
    elites=4,
    size_penalty=0.0005,
    schedule="fresh",
    cases=8,
    validation_cases=100,
    finalists=2,
)


def make_settings(level: str, setup: str, env_steps: int) -> dict[str, Any]:
    """Return every setting of the run as a JSON value."""
    changes = {"extra_primitives": EXTRA_PRIMITIVES[level], "max_work": env_steps}
    return _SETTINGS.with_changes(SETUPS[setup] | changes).as_dict()


def measure_specialisation(policy: ProgramPolicy, evaluation: Evaluation) -> Trial:
    """Return the efficiency with the members rotated or cloned, on the seeds of `evaluation`."""
    members = format_team(policy.team, policy.primitives)
    robot_programs = [members[role] for role in policy.roles] if policy.roles else members
    lineups = [robot_programs[1:] + robot_programs[:1], *([member] for member in members)]
    teams = [ProgramPolicy(lineup, policy.switch_after) for lineup in lineups]
    episodes = rollout(teams, evaluation.seeds, jobs=1, level=evaluation.level)
    outcomes = evaluation.episodes | {"success": episodes.success, "ticks": episodes.ticks}
    efficiency: Array = compute_delivery_scores(outcomes)["efficiency"].mean(axis=1)
    return {
        "swapped": efficiency[0],
        "best_cloned": efficiency[1:].max(),
        "mean_cloned": efficiency[1:].mean(),
    }


def run_trial(level: str, setup: str, seed: int, settings: dict[str, Any]) -> Trial:
    """Run one evolution, and score its champion from the validation worlds on the test worlds."""
    run = evolve(TableTransport(level), seed=seed, jobs=1, quiet=True, **settings)
    policy, history = run.policy, run.state.history
    assert isinstance(policy, ProgramPolicy)
    evaluation = evaluate(policy)
    return {
        "efficiency": evaluation.mean_efficiency,
        "success": evaluation.success_rate,
        "ticks": evaluation.mean_ticks,
        **measure_specialisation(policy, evaluation),
        "nodes": policy.size,
        "generations": len(history),
        "env_steps": history[-1].work,
        "curves": {
            "env_steps": np.array([row.work for row in history]),
            "fitness": np.array([row.champion_fitness for row in history]),
        },
        "files": [policy.to_toml()],
    }
