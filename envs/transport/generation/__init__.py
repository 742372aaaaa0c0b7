"""World generation: the spec that a level or map fixes, and what is drawn for each seed."""
