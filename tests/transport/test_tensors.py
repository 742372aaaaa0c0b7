"""`vector_env(device="cpu")`."""

import subprocess
import sys

import numpy as np
import pytest

from teamgp.envs.table_transport_v0 import vector_env


def assert_tensors_equal(tensors, arrays):
    if isinstance(arrays, dict):
        assert tensors.keys() == arrays.keys()
        assert_tensors_equal(tuple(tensors.values()), tuple(arrays.values()))
    elif isinstance(arrays, tuple):
        for pair in zip(tensors, arrays, strict=True):
            assert_tensors_equal(*pair)
    elif arrays.dtype == object:  # `final_obs` and `final_state`
        for i, entry in enumerate(arrays):
            if isinstance(entry, dict):
                assert_tensors_equal({name: block[i] for name, block in tensors.items()}, entry)
            elif entry is not None:
                assert_tensors_equal(tensors[i], entry)
    else:
        np.testing.assert_array_equal(tensors.numpy(), arrays, strict=True)


@pytest.mark.rl
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("observation", ["flat", "dict"])
def test_tensors_equal_arrays_through_autoresets(mode, observation):
    torch = pytest.importorskip("torch")
    levels = [{"level": "scout", "max_cycles": limit} for limit in (2, 3)]
    settings = {"level": levels, "autoreset_mode": mode, "observation": observation}
    envs, expected = vector_env(6, device="cpu", **settings), vector_env(6, **settings)
    assert_tensors_equal(envs.reset(seed=torch.arange(6)), expected.reset(seed=[*range(6)]))
    for actions in np.random.default_rng(0).integers(9, size=(12, 6, 4, 2)):
        assert_tensors_equal(envs.step(torch.from_numpy(actions)), expected.step(actions))
        assert_tensors_equal(envs.state(), expected.state())
    mask = np.arange(6) % 2 == 0
    result = envs.reset(options={"reset_mask": torch.from_numpy(mask)})
    assert_tensors_equal(result, expected.reset(options={"reset_mask": mask}))


def test_other_devices_are_rejected():
    with pytest.raises(ValueError, match="device must be 'cpu' or None, not 'cuda'"):
        vector_env(1, device="cuda")


def test_import_does_not_import_torch():
    code = "import sys, teamgp.envs.table_transport_v0; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
