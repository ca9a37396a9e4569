import pytest

from tests.optional import optional


@pytest.fixture
def database(server, monkeypatch):
    """The address of an empty PostgreSQL database. Workers have time to settle, however slow the machine is."""
    optional("psycopg")
    monkeypatch.setattr("suite.bandits.ledger.postgres.SETTLING_BURST", 1e6)
    return server.database()


def made(request):
    if request.param == "postgres":
        return request.getfixturevalue("database")
    return request.getfixturevalue("tmp_path") / "a.db" if request.param == "sqlite" else None


@pytest.fixture(params=["memory", "sqlite", "postgres"])
def store(request):
    """Each kind of ``store=``."""
    return made(request)


@pytest.fixture(params=["sqlite", "postgres"])
def lasting(request):
    """Each kind that processes can share."""
    return made(request)
