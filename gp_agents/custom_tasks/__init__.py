"""Base classes for users' tasks and controllers."""
