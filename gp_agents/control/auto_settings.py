"""Choosing the settings that a preset leaves to the env: those that are 0, and `max_work`."""

import msgspec
import numpy as np

from ..expressions.functions import make_expression_primitives
from ..optimizers.env_profile import EnvProfile
from ..optimizers.simulator import PolicyShape
from ..optimizers.tabular_learner import count_states
from ..optimizers.weighted_sums import list_basic_terms
from .layout import TeamLayout
from .settings import FUNCTIONS, EnvSettings

_AGENT_STEPS = 1_500_000
"""The default budget. A step of an env with n agents counts n times, as it takes n times longer."""
_SHORT_EPISODE_STEPS, _MIN_CASE_STEPS = 10, 50
_MAX_VALIDATION_STEPS, _VALIDATION_WORK_FRACTION = 12_000, 0.05
_VALIDATION_TO_TRAINING_RATIO = 3
_SPARE_NODES, _NODES_PER_STATE, _MAX_LOOKUP_NODES = 50, 8, 4000


def complete_settings(
    settings: EnvSettings, profile: EnvProfile, layout: TeamLayout, shape: PolicyShape
) -> EnvSettings:
    """Return `settings` with a value for each automatic setting."""
    default_work = float(_AGENT_STEPS // shape.agent_count) if settings.tuning else None
    max_work = settings.max_work or default_work
    # A very short episode is cheap and noisy, so a case averages several.
    is_short = profile.random_length < _SHORT_EPISODE_STEPS and not profile.rewards_survival
    is_grouped = is_short and not settings.cases and not settings.validation_cases
    default_episodes = int(_MIN_CASE_STEPS / profile.random_length) if is_grouped else 1
    episode_count = settings.episodes_per_case or default_episodes
    case_steps = episode_count * profile.expected_length
    affordable_cases = _VALIDATION_WORK_FRACTION * (max_work or np.inf) / case_steps
    case_count = min(_MAX_VALIDATION_STEPS / case_steps, affordable_cases)
    validation_cases = int(np.clip(case_count, np.clip(2 * affordable_cases, 1, 5), 100))

    functions = settings.functions
    if functions == FUNCTIONS and any(shape.input_ranges):
        functions += ("==", "<")
    primitives = make_expression_primitives(functions, layout.inputs)
    terms = list_basic_terms(shape, primitives, settings.team_size * len(layout.tree_names))
    sum_nodes = sum(len(term) + 3 for term in terms)  # with `+`, `*` and the weight
    lookup_nodes = min(_NODES_PER_STATE * count_states(shape), _MAX_LOOKUP_NODES)
    return msgspec.structs.replace(
        settings,
        functions=functions,
        episodes_per_case=episode_count,
        cases=settings.cases or int(np.clip(case_count / _VALIDATION_TO_TRAINING_RATIO, 3, 10)),
        validation_cases=settings.validation_cases or (validation_cases if settings.tuning else 0),
        max_nodes=settings.max_nodes or _SPARE_NODES + sum_nodes + lookup_nodes,
        max_work=max_work,
    )
