import pytest
import torch

from warpwave.compat import flashinfer as ours

ON_GPU = pytest.mark.gpu


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=ON_GPU)])
def device(request):
    """Makes it torch's default device."""
    torch.manual_seed(0)
    with torch.device(request.param):
        yield request.param


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=ON_GPU), pytest.param("real", marks=ON_GPU)])
def fi(request):
    """Ours on each device, and FlashInfer itself if installed, which shows that a test expects the right thing."""
    library = pytest.importorskip("flashinfer") if request.param == "real" else ours
    torch.manual_seed(0)
    with torch.device("cpu" if request.param == "cpu" else "cuda"):
        yield library


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except Exception as error:
        if type(error).__name__ == "MissingJITCacheError":
            pytest.skip("FlashInfer lacks this module, and may not compile it")
        raise
