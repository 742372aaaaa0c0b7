"""Local search on one tree before it is scored: pole removal, constant tuning and grafting."""
