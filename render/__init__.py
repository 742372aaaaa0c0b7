"""Drawing, windows, GIFs and plots, from plain data. Each module imports only what it needs."""

import os

# Importing pygame would otherwise print a greeting into the user's output.
os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
