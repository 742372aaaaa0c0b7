"""Run directories and checkpoints, and loading controllers and runs from disk."""
