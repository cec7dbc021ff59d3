import os

import pytest

# The workers already fill the cores. Torch's threads on top, here or in a subprocess, would spin against them.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# It would route around a wrong kernel, and so hide it from the test that should fail. Its own tests switch it on.
os.environ["WARPWAVE_SELF_CHECK"] = "0"
os.environ.pop("WARPWAVE_TABLE", None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU, and torch finds none")
