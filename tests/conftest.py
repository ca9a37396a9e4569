import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import postgres_programs, postgres_server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"


@pytest.fixture(scope="session")
def shared():
    """The folder of third-party data, which is not part of the project."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("../shared is absent")
    return SHARED


@pytest.fixture(scope="session")
def programs():
    """The folder of PostgreSQL's programs."""
    if not (folder := postgres_programs()):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("PostgreSQL's initdb is not installed")
    return folder


@pytest.fixture(scope="session")
def server(programs):
    """A PostgreSQL server that runs for these tests alone."""
    with postgres_server(programs) as running:
        yield running


@pytest.fixture(scope="session")
def postgres(server):
    """Its address."""
    return server.address
