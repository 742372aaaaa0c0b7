"""Non-linear least squares on the constants of expression trees."""
