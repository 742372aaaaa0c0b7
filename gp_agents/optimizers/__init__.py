"""Optimizers that run inside the evolution loop, beside breeding."""
