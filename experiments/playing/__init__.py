"""Converts users' arguments to policies, tasks and envs, and plays episodes with them."""
