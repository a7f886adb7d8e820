import pytest

from hypervox import coords


def test_cube_varies_the_first_axis_fastest_and_starts_even_sizes_at_zero():
    assert coords.cube_offsets([2, 3]) == ((0, -1), (1, -1), (0, 0), (1, 0), (0, 1), (1, 1))


def test_cross_takes_positive_steps_first():
    assert coords.cross_offsets([5, 3]) == ((0, 0), (1, 0), (2, 0), (-2, 0), (-1, 0), (0, 1), (0, -1))


def test_hybrid_puts_arms_last_wherever_their_axis_is():
    assert coords.hybrid_offsets([3, 3], [True, False]) == ((0, 0), (0, -1), (0, 1), (-1, 0), (1, 0))
    assert len(set(coords.hybrid_offsets([3] * 4, [False, False, False, True]))) == 29


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: coords.cube_offsets([3, 0]), "positive"),
        (lambda: coords.cube_offsets([9] * 12), "limit"),
        (lambda: coords.cross_offsets([2]), "odd"),
        (lambda: coords.hybrid_offsets([3], [True, False]), "axis types"),
    ],
)
def test_bad_shapes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
