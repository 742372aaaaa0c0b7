"""The random generators that a whole process shares: Python's, NumPy's and, if loaded, torch's."""

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np


def get_global_random_states() -> Any:
    """Return a value that changes whenever one of the generators is used."""
    torch, numpy_state = sys.modules.get("torch"), pickle.dumps(np.random.get_state(legacy=False))
    return random.getstate(), numpy_state, torch and torch.get_rng_state().numpy().tobytes()


def seed_global_generators(seed: int) -> None:
    """Seed all the generators. `seed` must be below 2**32."""
    random.seed(seed)
    np.random.seed(seed)
    if torch := sys.modules.get("torch"):
        # torch.manual_seed also visits every kind of device, which takes longer than an episode.
        torch.default_generator.manual_seed(seed)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed)


@contextmanager
def restore_global_generators_on_exit() -> Iterator[None]:
    """Restore the generators' states when the block exits."""
    with ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state(legacy=False))
        if torch := sys.modules.get("torch"):
            devices: list[int] | None = None if torch.cuda.is_initialized() else []
            restore.enter_context(torch.random.fork_rng(devices))
        yield
