"""The layout of a call's scratch."""

from warpwave.backends.scratch import place_pieces, workspace_bytes


def test_a_short_piece_leaves_the_next_on_a_cache_line():
    sizes = {"count": 4, "rows": 1000, "none": 0, "more": 128}
    places, scratch_bytes = place_pieces(sizes, None)
    assert [place.patches[0].shift for place in places.values()] == [0, 128, 1152, 1152]
    assert scratch_bytes == 1280 <= workspace_bytes(sizes)
