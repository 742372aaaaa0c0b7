"""Charts of runs, fits and trees."""
