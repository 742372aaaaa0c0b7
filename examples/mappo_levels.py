"""Train one MAPPO policy on several levels, and score it on each. Usage: mappo_levels.py [TICKS]

The levels differ in team size and observation blocks, so the env pads them to common spaces.
"""

import sys

from mappo import Config, print_progress, train

from teamgp.experiments import evaluate

LEVELS = ["paper", "squeeze", "scout", "gate"]

if __name__ == "__main__":
    config = Config(LEVELS, ticks=int(sys.argv[1]) if sys.argv[1:] else 4_000_000)
    result = evaluate(train(config, print_progress), name="MAPPO", level=LEVELS)
    for entry in result.entries.values():
        print(entry)
