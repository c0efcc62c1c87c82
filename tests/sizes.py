"""Tests that try many cases try fewer in the default run, and all of them with `-m slow`."""

import pytest


def sizes(name, usual, full):
    """Runs the test twice, with the argument `name` at each size."""
    slow = [pytest.mark.slow, pytest.mark.timeout(900)]
    return pytest.mark.parametrize(
        name, [pytest.param(usual, marks=pytest.mark.sized), pytest.param(full, marks=slow)]
    )
