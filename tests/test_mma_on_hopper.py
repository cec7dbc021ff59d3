"""The mma.sync kernels are the path for GPUs that we don't have, so Hopper runs them too."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import warpwave

TESTS = Path(__file__).parent


@pytest.mark.gpu
def test_the_mma_kernels_conform():
    if torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("only Hopper has other kernels to turn off")
    suite = Path(warpwave.__file__).parent / "conformance"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    environment["PYTHONPATH"] = os.pathsep.join([str(TESTS), *sys.path])
    command = [sys.executable, "-m", "pytest", "-q", "-n4", "-p", "without_wgmma", str(suite), "-k", "cuda"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
    assert " passed" in done.stdout
