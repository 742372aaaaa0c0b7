"""The MAPPO example's options, and the scoring of a torch policy."""

import runpy

import numpy as np
import pytest

from teamgp.experiments import evaluate

pytestmark = pytest.mark.rl


@pytest.fixture
def mappo(pytestconfig):
    return runpy.run_path(str(pytestconfig.rootpath / "examples" / "mappo.py"))


@pytest.mark.parametrize(
    "overrides",
    [
        {"level": "expedition", "gru": True, "view": 3, "cnn": True},
        {"level": "scout", "signals": False, "ids": False},
        {"level": "rooms", "individual": True},
        {"level": [{"n_robots": 2}, "gate"], "individual": True},
    ],
)
def test_each_option_trains_and_evaluates_reproducibly(mappo, overrides):
    import torch

    config = mappo["Config"](ticks=256, worlds=8, steps=16, **overrides)
    agent, options = mappo["train"](config), {"episodes": 3, "max_cycles": 9, **config.env_keywords}
    before = torch.get_rng_state()
    first = evaluate(agent, **options)
    assert torch.equal(before, torch.get_rng_state())
    torch.rand(1)
    np.testing.assert_equal(evaluate(agent, **options).episodes, first.episodes)
    assert len(evaluate([agent, agent, agent, "random"], **options).seeds) == 3


def test_mappo_learns_to_deliver(mappo):
    config = mappo["Config"](ticks=600_000)
    assert evaluate(mappo["train"](config), episodes=100).success_rate > 0.5
