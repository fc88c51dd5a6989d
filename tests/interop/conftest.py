import pytest

from ..databases import running_postgres


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """Where worker_app keeps its tasks."""
    if request.param == "sqlite":
        return str(tmp_path / "tasks.db")
    return request.getfixturevalue("postgres").new_database()
