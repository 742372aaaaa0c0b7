"""Checks that a user's env follows its library's API, and errors that say where it did not."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

_RESULT_FIELDS = {
    "reset": ("observation", "info"),
    "step": ("observation", "reward", "terminated", "truncated", "info"),
}
_INFO_TYPES = (dict, Mapping, type(None))  # dict is by far the fastest to check


class EnvError(ValueError):
    """An env violated its library's API. The message says how, so it needs no traceback."""


@contextmanager
def mark_user_code(where: str) -> Iterator[None]:
    """Apply `mark_user_exception` to any exception of the block."""
    try:
        yield
    except Exception as error:
        mark_user_exception(error, where)
        raise


def mark_user_exception(error: Exception, where: str) -> None:
    """Note that user code raised `error`, so that the command line prints its traceback."""
    if not isinstance(error, EnvError):
        error.add_note(f"raised {where}")


def validate_result(method: str, result: Any) -> Any:
    """Return `result`, which an env's `method` ("reset" or "step") returned, if it is valid."""
    fields = _RESULT_FIELDS[method]
    if not (
        isinstance(result, (tuple, list))
        and len(result) == len(fields)
        and isinstance(result[-1], _INFO_TYPES)
    ):
        raise EnvError(
            f"the env's {method}() must return ({', '.join(fields)}), not {result!r:.80}; "
            "an env written for the old Gym interface needs updating"
        )
    return result


def reset_env(env: Any, seed: Any) -> Any:
    """Return the validated result of `env.reset(seed=seed)`."""
    try:
        return validate_result("reset", env.reset(seed=seed))
    except TypeError as error:
        if "got an unexpected keyword argument 'seed'" not in str(error):
            raise
        raise EnvError(
            f"the env's reset() must take a seed, as reset(*, seed=None, options=None): {error}"
        ) from None


def make_non_finite_error(name: str, value: Any, step: int, seed: int | None) -> EnvError:
    when = f"in step {step}" if step else "at the reset"
    return EnvError(f"the env gave {name} {value} {when} of seed {seed}; it must be finite")


def validate_reward(reward: Any, step: int, seed: int | None) -> float:
    """Return `reward` as a finite float."""
    try:
        number = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise make_non_finite_error("the reward", reward, step, seed)
    return number


def iter_wrappers(env: Any) -> Iterator[Any]:
    """Yield `env` and each env inside it, from the outermost inwards."""
    while hasattr(env, "reset") and hasattr(env, "__dict__"):
        yield env
        env = vars(env).get("env", vars(env).get("aec_env"))


def reject_running_statistics(env: Any, advice: str) -> None:
    """Raise an `EnvError` if a wrapper of `env` updates a `RunningMeanStd` or the like."""
    for wrapper in iter_wrappers(env):
        attributes = vars(wrapper)
        if attributes.get("_update_running_mean", True) and any(
            all(hasattr(value, name) for name in ("mean", "var", "count", "update"))
            and not hasattr(value, "__len__")  # as a pandas object has
            for value in attributes.values()
        ):
            raise EnvError(
                f"{type(wrapper).__name__} keeps running statistics, so an episode depends on "
                f"those before it; {advice}"
            )
