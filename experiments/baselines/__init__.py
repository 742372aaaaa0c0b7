"""Table-transport policies to compare a learner with."""
