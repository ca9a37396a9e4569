"""Showing that a statistical test can fail."""

import functools

import pytest


def fails_when(breaking):
    """The test must pass as it is, and must fail once ``breaking`` has had a MonkeyPatch to break the rule with."""

    def decorate(test):
        @functools.wraps(test)
        def twice(*arguments, **options):
            test(*arguments, **options)
            with pytest.MonkeyPatch.context() as patch:
                breaking(patch)
                with pytest.raises(AssertionError):
                    test(*arguments, **options)

        return twice

    return decorate
