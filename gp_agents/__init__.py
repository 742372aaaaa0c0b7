"""Genetic programming for teams: `evolve` one, `load_policy` one, or `rollout` one."""

from .control.policy import EnvPolicy
from .control.task import EnvTask, Phase
from .controller import Controller
from .controller_file import ControllerFile
from .custom_tasks.expression_task import ExpressionTask
from .custom_tasks.tree_policy import TreePolicy
from .driver import Interrupted, evolve
from .evolution.progress import Progress
from .evolution.selection import Candidates
from .evolution.settings import Settings
from .evolution.task import Task
from .expressions.custom import primitive
from .expressions.policy import RegressionPolicy
from .genome.nodes import Node, PrimitiveSet
from .genome.teams import Teams
from .genome.trees import Forest
from .policy import Policy
from .programs.custom import Senses, robot_primitive
from .programs.fused.counters import Episodes
from .programs.policy import ProgramPolicy
from .programs.rollout import rollout
from .programs.task import TableTransport
from .registry import register_task
from .run import Front, FrontEntry, Run
from .storage.loading import bundled_names, load_policy, parse_policy

__all__ = [
    "Candidates",
    "Controller",
    "ControllerFile",
    "EnvPolicy",
    "EnvTask",
    "Episodes",
    "ExpressionTask",
    "Forest",
    "Front",
    "FrontEntry",
    "Interrupted",
    "Node",
    "Phase",
    "Policy",
    "PrimitiveSet",
    "ProgramPolicy",
    "Progress",
    "RegressionPolicy",
    "Run",
    "Senses",
    "Settings",
    "TableTransport",
    "Task",
    "Teams",
    "TreePolicy",
    "bundled_names",
    "evolve",
    "load_policy",
    "parse_policy",
    "primitive",
    "register_task",
    "robot_primitive",
    "rollout",
]
