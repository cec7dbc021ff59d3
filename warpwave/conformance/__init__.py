"""The contract, checked on every registered back end: `pytest --pyargs warpwave.conformance`.

`-k NAME` picks a back end, `-m smoke` a small run of each kernel, and `WARPWAVE_CONFORMANCE_SMALL=1` drops
the big cases. The modules with no `test_` prefix, `conftest` aside, don't need pytest.
"""
