"""Baselines, the evaluation protocol and the papers' experiments."""

from .baselines.expert import Expert, Reactive
from .baselines.planner import Planner
from .baselines.simple import RandomPolicy, scripted
from .playing.lookup import as_policy, find_policy
from .scoring.aggregate import Aggregate, aggregate
from .scoring.cross_play import CrossPlay, cross_play
from .scoring.evaluation import Evaluation
from .scoring.protocol import evaluate

__all__ = [
    "Aggregate",
    "CrossPlay",
    "Evaluation",
    "Expert",
    "Planner",
    "RandomPolicy",
    "Reactive",
    "aggregate",
    "as_policy",
    "cross_play",
    "evaluate",
    "find_policy",
    "scripted",
]
