"""The table of robot primitives, which determines opcodes, the jump table and the interpreter.

To add a primitive, add a row to `BUILT_IN`. Its `implementation` is a function of a `Robot`,
written with `where` in place of `if`, so that it compiles for one robot and for lanes. It returns:

- for a move, the set of directions that it accepts. The robot takes the one that needs the
  smallest turn, and stays if the set is empty;
- for a test, whether it holds;
- for any other kind, True, after it has changed the robot's state.

A test or turn that depends only on the `Situation` may be `folded` instead. It is then evaluated
while the jump table is built, and costs nothing at run time.
"""

from collections.abc import Callable, Iterable
from enum import IntEnum, StrEnum
from functools import cache, partial
from typing import Any, NamedTuple

from ...core.arrays import Array, Record
from ...envs.transport.grid import compute_distance
from ..genome.trees import FIRST_OPERATOR, Operator, Primitives, Tree
from .language import moves, turns
from .language.directions import ANY_DIRECTION, is_ahead
from .language.state import MEMORY_FORMATTERS, Robot, Selection


class Kind(StrEnum):
    """What a primitive does. Only a move takes time: it ends the robot's tick."""

    MOVE = "move"
    TURN = "turn"
    TEST = "test"
    SEQUENCE = "sequence"
    MEMORY = "memory"
    SIGNAL = "signal"


UNSENSED = 4


class Situation(NamedTuple):
    """The inputs of the most common tests, none of which can change within a tick.

    Each field has an entry for each column of the jump table.
    """

    to_goal: Array
    """The distance, capped at 2; UNSENSED for a robot that is not a scout."""
    to_table: Array
    """The distance, capped at 3; UNSENSED if the robot senses no table."""
    held: Array
    stuck: Array


class Target(IntEnum):
    """What a folded turn faces."""

    NONE = 0
    TABLE = 1
    GOAL = 2
    CARRY = 3


class Turn(NamedTuple):
    """A folded turn: face `target`, if any, then turn clockwise by `rotation` * 45 degrees."""

    target: Any = Target.NONE
    rotation: int = 0


class Primitive(NamedTuple):
    """A row of the table. Old pickles hold rows by position, so add fields only at the end."""

    name: str
    kind: Kind
    arity: int = 0
    implementation: Callable[[Robot], Any] | None = None
    folded: Callable[[Situation], Any] | None = None
    memory: tuple[str, ...] = ()
    """The entries of `MEMORY_FORMATTERS` that it reads."""
    needs: str | None = None
    """The env keyword without which it is of no use."""
    function: Callable[..., Any] | None = None
    """For a user's primitive, the function as the user wrote it."""
    is_cheap: bool = False
    """Whether `implementation` costs less than testing whether any lane needs it."""


def _face_target(target: Target, distance: Array) -> Turn:
    return Turn(target * ((distance > 0) & (distance != UNSENSED)))


def _face_carry_direction(situation: Situation) -> Turn:
    return Turn(Target.CARRY * ((situation.to_goal != UNSENSED) & (situation.to_table != UNSENSED)))


def _make_selection_primitive(selection: Selection) -> Primitive:
    name, setter = f"SELECT-{selection.name}", turns.make_selection_setter(selection)
    return Primitive(name, Kind.MEMORY, 0, setter, memory=("table",), needs="n_tables")


def _is_near_plate(robot: Robot) -> Any:
    world, body = robot.world, robot.body
    return world.has_gate & (compute_distance(world.plate_x - body.x, world.plate_y - body.y) <= 1)


MOVE, TURN, TEST, SEQUENCE = Kind.MOVE, Kind.TURN, Kind.TEST, Kind.SEQUENCE
_Cheap = partial(Primitive, is_cheap=True)
# In the lambdas, `r` is a `Robot` and `s` a `Situation`.
BUILT_IN = (
    _Cheap("FORWARD", MOVE, 0, lambda r: ANY_DIRECTION),
    Primitive("AVOID", MOVE, 0, moves.avoid),
    Primitive("RANDOM-MOVE", MOVE, 0, moves.move_randomly),
    _Cheap("STOP", MOVE, 0, lambda r: 0),
    _Cheap("SKIRT", MOVE, 0, lambda r: ~r.body.obstacles),
    _Cheap("DODGE", MOVE, 0, lambda r: ~(r.body.obstacles | r.body.robots)),
    Primitive("TURN-TABLE", TURN, folded=lambda s: _face_target(Target.TABLE, s.to_table)),
    Primitive("TURN-GOAL", TURN, folded=lambda s: _face_target(Target.GOAL, s.to_goal)),
    Primitive("TURN-CARRY", TURN, folded=_face_carry_direction),
    Primitive("TURN-LEFT", TURN, folded=lambda s: Turn(rotation=7)),
    Primitive("TURN-RIGHT", TURN, folded=lambda s: Turn(rotation=1)),
    _Cheap("IF-OBSTACLE", TEST, 2, lambda r: is_ahead(r.body.obstacles, r.state.bearing)),
    _Cheap("IF-ROBOT", TEST, 2, lambda r: is_ahead(r.body.robots, r.state.bearing)),
    Primitive("IF-TABLE", TEST, 2, folded=lambda s: s.to_table <= 1),
    Primitive("IF-GOAL", TEST, 2, folded=lambda s: s.to_goal <= 1),
    Primitive("IF-HELD", TEST, 2, folded=lambda s: s.held),
    Primitive("IF-NEAR", TEST, 2, folded=lambda s: s.to_table <= 2),
    Primitive("IF-STUCK", TEST, 2, folded=lambda s: s.stuck, memory=("stuck",)),
    Primitive("PROG2", SEQUENCE, 2),
    Primitive("PROG3", SEQUENCE, 3),
    Primitive("HUDDLE", MOVE, 0, moves.huddle),
    Primitive("MAKE-ROOM", MOVE, 0, moves.make_room),
    Primitive("ESCORT", MOVE, 0, moves.escort),
    Primitive("FOLLOW-WALL", MOVE, 0, moves.follow_wall, memory=("wall", "still")),
    Primitive("TURN-FRONT", TURN, 0, turns.turn_front),
    Primitive("TURN-CLEAR", TURN, 0, turns.turn_clear),
    _Cheap("IF-STILL", TEST, 2, lambda r: r.state.still, memory=("still",)),
    Primitive("IF-SCOUT", TEST, 2, folded=lambda s: s.to_goal != UNSENSED, needs="scouts"),
    Primitive("SIGNAL", Kind.SIGNAL, 0, turns.send_signal, needs="signals"),
    Primitive("SIGNAL-HEADING", Kind.SIGNAL, 0, turns.signal_heading, needs="signals"),
    Primitive("SIGNAL-CARRY", Kind.SIGNAL, 0, turns.signal_carry, needs="signals"),
    _Cheap("IF-HEARD", TEST, 2, lambda r: r.body.heard != 0, needs="signals"),
    Primitive("TURN-HEARD", TURN, 0, turns.turn_heard, needs="signals"),
    Primitive("TURN-PLATE", TURN, 0, turns.turn_plate, needs="gate"),
    Primitive("TURN-GATE", TURN, 0, turns.turn_gate, needs="gate"),
    Primitive("TURN-CARRY-GATE", TURN, 0, turns.turn_carry_gate, needs="gate"),
    Primitive("IF-PLATE", TEST, 2, _is_near_plate, needs="gate"),
    _Cheap("IF-OPEN", TEST, 2, lambda r: r.world.gate_open, needs="gate"),
    _Cheap("IF-THROUGH", TEST, 2, lambda r: r.world.through, needs="gate"),
    Primitive("SET-FLAG", Kind.MEMORY, 0, turns.set_flag),
    Primitive("CLEAR-FLAG", Kind.MEMORY, 0, turns.clear_flag),
    _Cheap("IF-FLAG", TEST, 2, lambda r: r.state.flag, memory=("flag",)),
    Primitive("REMEMBER", Kind.MEMORY, 0, turns.remember_heading),
    Primitive("TURN-REMEMBERED", TURN, 0, turns.turn_remembered, memory=("remembered",)),
    *map(_make_selection_primitive, Selection),
    _Cheap("IF-SURPLUS", TEST, 2, lambda r: r.state.has_surplus, needs="n_tables"),
    Primitive("IF-SENSED", TEST, 2, folded=lambda s: s.to_table != UNSENSED, needs="sensor_range"),
    Primitive("SIGNAL-TABLE", Kind.SIGNAL, 0, turns.signal_table, needs="sender_offsets"),
    Primitive("IF-CALLED", TEST, 2, turns.is_called, needs="sender_offsets"),
    Primitive("TURN-SENDER", TURN, 0, turns.turn_sender, needs="sender_offsets"),
)
BY_OP = dict(enumerate(BUILT_IN, start=FIRST_OPERATOR))
"""By opcode, with users' primitives added. Files hold names, so opcodes may change."""
FIRST_CUSTOM = max(BY_OP) + 1
OPS = {primitive.name: op for op, primitive in BY_OP.items()}
SEQUENCE_OPS = [op for op, primitive in BY_OP.items() if primitive.kind is SEQUENCE]
N_OPS = 256
"""The number of opcodes that a jump can encode."""

PAPER_NAMES = (
    *("FORWARD", "AVOID", "RANDOM-MOVE", "STOP", "TURN-TABLE", "TURN-GOAL"),
    *("IF-OBSTACLE", "IF-ROBOT", "IF-TABLE", "IF-GOAL", "PROG2", "PROG3"),
)
BUILT_IN_NAMES = tuple(OPS)
BASIC_NAMES = BUILT_IN_NAMES[: BUILT_IN_NAMES.index("PROG3") + 1]
"""The paper's primitives, and the eight that need no memory, gate or signal."""
PHASES = ("homing", "herding")
ONE_TREE = ("tree",)


def get_primitive_kind(name: str) -> Kind:
    """Return the kind of the primitive called `name`."""
    return BY_OP[OPS[name]].kind


def describe_memory(state: Record, trees: Iterable[Tree]) -> dict[str, str]:
    """Format the parts of the program `state` that `trees` read."""
    ops = {op for tree in trees for op in tree["op"].tolist()}
    used_names = {name for op in ops for name in BY_OP[op].memory}
    return {
        name: describe(state) for name, describe in MEMORY_FORMATTERS.items() if name in used_names
    }


def select_primitives(names: Iterable[str]) -> Primitives:
    """Return the primitives called `names`, in the table's order, as the genome takes them."""
    ops = sorted({OPS[name] for name in names})
    return Primitives(Operator(BY_OP[op].name, op, BY_OP[op].arity) for op in ops)


def get_registered_primitives() -> Primitives:
    """Return the built-in primitives and the custom ones registered so far."""
    return _select_cached(tuple(OPS))


def normalize_primitive_name(name: str) -> str:
    """Return the spelling in trees: `if_held` becomes `IF-HELD`."""
    return name.upper().replace("_", "-")


_select_cached = cache(select_primitives)
PRIMITIVES = get_registered_primitives()
