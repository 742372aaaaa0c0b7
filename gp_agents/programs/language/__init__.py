"""The semantics of robot programs: their state, and the built-in primitives' implementations."""
