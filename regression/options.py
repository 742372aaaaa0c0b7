"""The validated parameters of one fit."""

import math
import time
from typing import NamedTuple

from ..gp_agents.expressions.cooperation import Cooperation
from .settings import RegressionSettings


class FitOptions(NamedTuple):
    settings: RegressionSettings
    cooperation: Cooperation
    loss: str
    parsimony: float
    max_nodes: int
    """Of the whole model, in the data's units."""
    batch_rows: int
    has_constants: bool
    jobs: int
    verbose: bool = False
    deadline: float = math.inf
    """The value of `time.monotonic()` at which the fit must end."""

    @property
    def remaining_seconds(self) -> float:
        return self.deadline - time.monotonic()

    @property
    def is_expired(self) -> bool:
        return self.remaining_seconds <= 0
