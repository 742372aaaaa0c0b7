"""Sources of candidate formulas: linear models, the law search and evolution."""
