"""The interactive windows, and their controls."""
