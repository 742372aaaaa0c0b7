"""The settings that regression adds to the loop's."""

from typing import Annotated

from msgspec import Meta

from ..gp_agents.evolution.settings import Settings
from ..gp_agents.expressions.builtin import ARITHMETIC
from ..gp_agents.expressions.cooperation import Mechanism
from ..gp_agents.optimizers.least_squares.levenberg_marquardt import MAX_CANDIDATES


class RegressionSettings(Settings, frozen=True, kw_only=True):
    """docs/sin-regression.md explains each setting."""

    explore_plateaus: bool = False  # formulas tie when they are the same fit, so size decides
    cooperation: Mechanism = "median"
    functions: tuple[str, ...] = ARITHMETIC
    tuning_steps: Annotated[int, Meta(ge=0, le=1000)] = 0
    grafts: Annotated[int, Meta(ge=0, le=MAX_CANDIDATES)] = 0
    forbid_poles: bool = False
    pole_clearance: Annotated[float, Meta(ge=0, lt=1)] = 0.0
