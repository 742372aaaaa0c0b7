"""Symbolic regression by teams: Soule's sin task, and a scikit-learn estimator."""

from typing import TYPE_CHECKING, Any

from ..core.validation import import_extra
from ..gp_agents.expressions.policy import RegressionPolicy
from .sin import SinRegression

if TYPE_CHECKING:
    from .estimator import TeamRegressor as TeamRegressor

__all__ = ["RegressionPolicy", "SinRegression"]  # TeamRegressor needs an extra


def __getattr__(name: str) -> Any:
    if name != "TeamRegressor":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import_extra("sklearn", "sklearn")
    from .estimator import TeamRegressor

    return TeamRegressor
