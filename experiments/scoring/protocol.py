"""`evaluate`: one protocol for every kind of policy and task."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.arrays import Array
from ...core.streams import TEST_SEEDS, validate_seeds
from ...core.validation import require_integer
from ...gp_agents import EnvTask, Policy, TableTransport, Task
from ...gp_agents.control.playing.policy_player import isolate_sampling
from ...gp_agents.registry import find_entry, get_task_keywords, update_entry
from ...regression import SinRegression
from ..playing.lookup import (
    BASELINES,
    Levels,
    MapPaths,
    as_policy,
    build_world_keywords,
    make_task_for_policy,
    make_tasks_for_policies,
    resolve_shared_task,
)
from ..playing.mixed_team import list_members
from ..playing.wrappers import WrapperStack
from .env_scores import score_env
from .evaluation import Evaluation, Scores, can_share_table
from .sin_scores import score_sin
from .task_scores import score_task
from .transport_scores import score_transport


def evaluate(
    policy: Any,
    task: Any = None,
    *,
    episodes: int | None = None,
    seeds: Any = None,
    deterministic: bool = False,
    name: str | None = None,
    training_steps: int | None = None,
    training_seed: int | None = None,
    **env_settings: Any,
) -> Evaluation:
    """Score a policy under the protocol of docs/protocol.md.

    Args:
        policy: A name, a controller file, a run directory, a `Policy`, a function of the
            observations, or an object with Stable-Baselines3's `predict`. A list of these is a
            mixed team, with one entry for each robot.
        task: A task's name, a `Task`, or an env's id or factory. By default a controller is scored
            on the task and settings that it evolved on, and any other policy on transport.
        episodes: The number of test seeds to play. The default is 1,000 on transport, and 100 on
            other envs.
        seeds: Seeds to play instead of the test seeds.
        deterministic: Passed to `predict`.
        name: The name in the result. `aggregate` treats results of one name as runs of one method.
        training_steps: The env steps that training has taken, for sample-efficiency curves. A step
            is one tick of one world. A `Run`'s policy and a run directory supply their own.
        training_seed: The seed of the training run, which identifies its checkpoints. They supply
            this too.
        **env_settings: The env's keywords, and these: `wrap`, a function that wraps the env as the
            policy needs it; on transport `wrap_vector`, which wraps the vector env instead; on
            other envs `max_steps`, which truncates episodes.

    Returns:
        The per-episode scores, with what identifies the worlds and the wrappers.

    Raises:
        ValueError: The policy does not suit the task, returns an invalid action, or an argument is
            out of range.
        TypeError: `policy` is of no supported kind, or the env has no such keyword.
        FileNotFoundError: `policy` is neither a name nor an existing path.
    """
    policy = as_policy(policy, deterministic)
    training = _resolve_training(policy, training_steps=training_steps, training_seed=training_seed)
    task = resolve_shared_task([policy], task)
    entry, options = find_entry(task), _pop_scorer_options(task, env_settings)
    wrap_keys = filter(options.get, ("wrap", "wrap_vector"))
    stacks = {key: WrapperStack(options[key], policy) for key in wrap_keys}
    task = make_task_for_policy(policy, task, env_settings)
    seeds = select_seeds(episodes, seeds, task)
    with isolate_sampling(int(seeds[0])):
        scores = entry.scorer(policy, task, seeds, **options | stacks)
    if not isinstance(scores, Scores):
        scores = Scores(scores, get_task_keywords(task))
    arrays = {key: np.asarray(value) for key, value in scores.values.items() if np.ndim(value)}
    for key, array in arrays.items():
        if array.shape != seeds.shape:
            raise ValueError(f"the score {key!r} has shape {array.shape}, for {len(seeds)} seeds")
    return Evaluation(
        policy=name or policy.name,
        task=scores.task or entry.name,
        level=scores.level,
        seeds=seeds if arrays else seeds[:1],
        episodes=arrays,
        errors={key: float(value) for key, value in scores.values.items() if key not in arrays},
        settings=scores.settings,
        privileged=policy.privileged or scores.privileged,
        wrappers=tuple(text for stack in stacks.values() for text in stack.descriptions),
        policy_type=get_policy_type(policy),
        deterministic=deterministic,
        **training,
    )


def _resolve_training(policy: Policy, **arguments: int | None) -> dict[str, Any]:
    """Validate `arguments`, each of which defaults to the attribute of `policy` with its name."""
    values = {key: getattr(policy, key, None) if v is None else v for key, v in arguments.items()}
    return {key: require_integer(key, v, 0, 2**64) for key, v in values.items() if v is not None}


def get_policy_type(policy: Policy) -> str:
    """Return a baseline's name or else a class name, which all runs of one method share."""
    names = set()
    for member in list_members(policy):
        source = getattr(member, "inner", member)
        is_baseline = source is member and member.name in BASELINES
        names.add(member.name if is_baseline else type(source).__name__)
    return " + ".join(sorted(names))


def _pop_scorer_options(task: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    """Remove and return the `keywords` that are keyword-only parameters of the task's scorer."""
    parameters = inspect.signature(find_entry(task).scorer).parameters
    names = [name for name, value in parameters.items() if value.kind is value.KEYWORD_ONLY]
    return {name: keywords.pop(name) for name in names if name in keywords}


def select_seeds(episodes: int | None, seeds: Any, task: Task[Any]) -> Array:
    """Return `seeds`, or the first `episodes` test seeds; for a task with `n_cases`, indices."""
    if seeds is None:
        suite = range(task.n_cases) if task.n_cases else TEST_SEEDS
        if episodes is None:
            episodes = task.n_cases or find_entry(task).episodes
        return np.array(suite[: require_integer("episodes", episodes, 1, len(suite))])
    if episodes is not None or not len(seed_array := validate_seeds(seeds)):
        raise ValueError("give either episodes, or one or more seeds")
    return seed_array


def evaluate_side_by_side(
    sources: Sequence[Any],
    task: Any = None,
    level: Levels = None,
    map_path: MapPaths = None,
    episodes: int | None = None,
    keywords: dict[str, Any] | None = None,
) -> list[list[Evaluation]]:
    """Score each policy on its recorded settings, and group the results that share their worlds.

    A policy that records no settings, such as a baseline, is scored in every group.
    """
    policies = [as_policy(source) for source in sources]
    task = resolve_shared_task(policies, task)
    keywords = build_world_keywords(task, level, map_path, keywords or {})
    options = _pop_scorer_options(task, keywords)
    options["episodes"] = episodes
    tasks = make_tasks_for_policies(policies, task, keywords)
    results = {i: evaluate(policies[i], t, **options) for i, t in enumerate(tasks) if t is not None}
    groups: list[list[Evaluation]] = []
    for leader, leader_result in results.items():
        if not any(leader_result in group for group in groups):
            groups.append(
                [
                    results.get(index) or evaluate(policy, tasks[leader], **options)
                    for index, policy in enumerate(policies)
                    if index not in results or can_share_table(results[index], leader_result)
                ]
            )
    return groups


update_entry(Task, scorer=score_task)
update_entry(TableTransport, scorer=score_transport)
update_entry(SinRegression, scorer=score_sin)
update_entry(EnvTask, scorer=score_env)
