"""Bundle a controller for each level from `default_preset.py`'s runs, and remake their table.

Released controllers never change, so a level that has one keeps it.
"""

from default_preset import ROOT, load_or_run_trials
from harness import replace_section

from teamgp.core.streams import TEST_SEEDS, VALIDATION_SEEDS
from teamgp.envs.table_transport_v0 import LEVELS
from teamgp.experiments.scoring.tables import Table
from teamgp.gp_agents import load_policy, parse_policy, rollout

MAX_EXTRA_TICKS = 0.025
"""As a fraction of the best team's, on the validation worlds. A failure counts as `max_cycles`."""
MAX_EXTRA_FAILURES = 0.003
FAILURE_PENALTY_TICKS = 400
"""The additional cost of a failure when the best team is chosen."""


def select_smallest_team(level):
    """Return the smallest team on the runs' fronts that is close to the best."""
    teams = [parse_policy(text) for run in load_or_run_trials(level) for text in run["front"]]
    results = rollout(teams, VALIDATION_SEEDS)
    success, ticks = results.success.mean(axis=1), results.ticks.mean(axis=1)
    best = (ticks + FAILURE_PENALTY_TICKS * (1 - success)).argmin()
    # Where many episodes fail, a small difference in their number is noise.
    tolerance = MAX_EXTRA_FAILURES + 0.1 * (1 - success[best])
    is_acceptable = (ticks <= ticks[best] * (1 + MAX_EXTRA_TICKS)) & (
        success >= success[best] - tolerance
    )
    return teams[min(is_acceptable.nonzero()[0], key=lambda i: (teams[i].size, ticks[i]))]


if __name__ == "__main__":
    rows = []
    for level in LEVELS:
        name = "transport" if level == "paper" else f"transport-{level}"
        if not (path := ROOT / "gp_agents" / "bundled" / f"{name}.toml").exists():
            select_smallest_team(level).simplified().save(path)
        policy = load_policy(path)
        results = rollout(policy, TEST_SEEDS)
        scores = f"{results.success.mean():.1%}", f"{results.ticks.mean():.1f}"
        rows.append([f"`{name}`", f"`{level}`", str(policy.size), *scores])
    columns = ["name", "level", "nodes", "test success", "mean ticks"]
    table = Table("Table transport", columns, rows)
    replace_section(ROOT / "docs" / "controllers.md", "bundled", table.markdown())
