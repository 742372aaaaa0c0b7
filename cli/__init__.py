"""The `teamgp` command."""
