"""Evolve and choose the held-out partners of `cross_play`.

Usage: partners.py [LEVEL ...]. Released partners are a fixed test set, so a level that has them is
left alone.
"""

import sys

from default_preset import ROOT, load_or_run_trials

from teamgp.core.streams import VALIDATION_SEEDS
from teamgp.envs.table_transport_v0 import LEVELS
from teamgp.experiments import evaluate
from teamgp.gp_agents import parse_policy
from teamgp.gp_agents.storage.loading import list_partner_names

OUTPUT_DIRECTORY = ROOT / "gp_agents" / "bundled" / "partners"
SEEDS = range(900_001, 900_005)
"""Far from commonly used seeds, so that a tested team is unlikely to be one of the partners."""
MIN_RELATIVE_EFFICIENCY = 0.85
"""Relative to the best candidate's efficiency on the validation worlds."""


def select_partners(level):
    """Return the competent controllers for `level` whose behaviour differs."""
    candidates = {}
    for run in load_or_run_trials(level, SEEDS):
        policy = parse_policy(run["controller"]).simplified()
        result = evaluate(policy, seeds=VALIDATION_SEEDS)
        ticks = result.episodes["ticks"].tobytes()
        candidates.setdefault(ticks, (policy, result.mean_efficiency))
    min_efficiency = MIN_RELATIVE_EFFICIENCY * max(score for _, score in candidates.values())
    return [policy for policy, score in candidates.values() if score >= min_efficiency]


if __name__ == "__main__":
    for level in sys.argv[1:] or LEVELS:
        if not list_partner_names(level):
            for index, policy in enumerate(select_partners(level), start=1):
                (OUTPUT_DIRECTORY / level).mkdir(exist_ok=True)
                policy.save(OUTPUT_DIRECTORY / level / f"partner-{level}-{index}.toml")
