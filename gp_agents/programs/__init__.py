"""Robot programs for table transport."""
