"""Table transport: robots gather round a table and carry it to a goal.

All three constructors take these keywords. Each that is given overrides the value of `level`.

    level: A key of `LEVELS`, a dict of keywords, or a list of either. The default is "paper".
    size: The number of cells along each side of the grid.
    n_robots: The number of robots.
    n_obstacles: The number of cells that are blocked at random.
    reach: The maximum distance from which a robot can hold the table.
    max_cycles: The tick at which an episode is truncated.
    terrain: "scatter", or "rooms" to add walls with doors.
    scouts: The number of robots that sense the goal, or "all".
    signals: The number of signals that a robot can choose from in each tick.
    carriers: The number of robots needed to hold a table, "all", or a list with one per table.
    n_tables: The number of tables, up to 16.
    sensor_range: The maximum distance at which a robot senses a table.
    signal_range: The maximum distance at which a robot hears a sender.
    signal_dropout: The probability that a receiver misses a sender in a tick.
    sender_offsets: Whether robots observe the offset to each signal's nearest sender.
    gate: Whether a gate, opened by a pressure plate, separates the table from the goal.
    view: Above 1, the radius of the square of cells that a robot also observes.
    layout: The text of a map, or a list of them.
    weights: The relative probabilities of a list's entries.
    observation: "flat" or "dict".
    state: "full", or "compact" to leave the grid out of `state()`.
    reward: "dense", "sparse" or "individual".
"""

from ..core.snapshot import Snapshot
from .transport.interfaces.aec import TransportAECEnv as env
from .transport.interfaces.parallel import TransportParallelEnv as parallel_env
from .transport.interfaces.vector import TransportVectorEnv as vector_env
from .transport.levels import LEVELS

__all__ = ["LEVELS", "Snapshot", "env", "parallel_env", "vector_env"]
