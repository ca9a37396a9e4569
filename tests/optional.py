"""Packages that some installations lack."""

import os
from importlib import import_module

import pytest

EXTRA_OF = {"dask": "dask", "distributed": "dask", "torch": "deep", "stable_baselines3": "deep", "pyagrum": "test"}
EXTRA_OF |= {"sb3_contrib": "deep", "ibis": "warehouse", "psycopg": "postgres", "tea_tasting": "test"}


def optional(module):
    """The module, or a skip. Under CI it is an error, unless the job's EXTRAS leave its extra out."""
    extra = EXTRA_OF[module.partition(".")[0]]
    if os.environ.get("CI") == "true" and extra in os.environ.get("EXTRAS", extra).split(","):
        return import_module(module)
    return pytest.importorskip(module, reason=f"needs the {extra} extra")
