"""Model selection: the noise model, the description length and the pool of candidates."""
