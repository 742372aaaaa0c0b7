"""Making formulas readable: pruned terms and round constants."""
