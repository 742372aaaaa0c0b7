"""Drawing table transport."""
