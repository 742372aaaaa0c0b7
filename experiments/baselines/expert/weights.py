"""The weights of a robot's costs. Those at the table were tuned by CMA-ES on training worlds."""

# Each pair is for a reach of at most 1, which leaves little room to deviate, and for a longer one.
WEIGHTS = {
    # While the table is held, the cost of:
    "carry_path_length": (1.5, 1.8),  # each step to the waypoint
    "carry_distance": (2.4, 1.5),  # each cell of Euclidean distance to it
    "carry_excess": (2.8, 6.9),  # each cell beyond reach
    "carry_conflict": (4.4, 4.0),  # targeting the same cell as another robot
    "carry_deviation": (28.0, 34.0),  # any step but the table's
    # While it is not held, the same, and the cost of:
    "wait_path_length": (0.23, 0.13),
    "wait_distance": (0.07, 0.21),
    "wait_excess": (24.0, 36.0),
    "wait_conflict": (0.49, 3.7),
    "wait_deviation": (1.6, 0.17),
    "under_table": (1.6, 0.28),  # standing on the table's cell
    "beside_outsider": (10.0, 19.0),  # standing next to a robot that is not yet within reach
    "beside_carrier": (0.36, 0.48),  # standing next to any other robot
    "wait_noise": (0.56, 0.76),  # the scale of a random cost, per tick of waiting
    # The probability that a robot in the target cell stays there, if it:
    "stays_if_free": (0.1, 0.08),  # can make its expected step
    "stays_if_blocked": (0.04, 0.03),  # is carrying and cannot, so must dodge
    "stays_if_waiting": (0.26, 0.3),  # is waiting for the others
    # With several tables or a sensor range, from a coarse grid search on validation worlds:
    "near_other_table": (1.0, 1.0),  # a path's cost for each cell of depth into another's reach
    "drag_timeout": (5.0, 5.0),  # the ticks of dragging another table after which it delivers that
    "search_overhead": (2.0, 2.0),  # the ticks added to the distance of each cell to search
}
