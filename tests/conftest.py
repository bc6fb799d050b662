import os

import pytest
from hypothesis import settings

from tests.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _cache(tmp_path_factory, pytestconfig):
    """One empty cache for the whole run, which parallel workers share."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    os.environ["PYFUZZ_CACHE"] = pytestconfig.option.pyfuzz_cache or str(root / "cache")
    os.environ["PYFUZZ_STORE"] = str(root / "store")


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


def pytest_addoption(parser):
    parser.addoption("--kill-rounds", type=int, default=4, help="for the test of kill -9")
    parser.addoption("--pyfuzz-cache", help="one to use in the place of an empty one")
    parser.addoption("--exchange", help="a directory of campaigns, shared with another processor")
    parser.addoption("--shard", default="0/1", help="K/N runs every Nth test, from the Kth")


def pytest_collection_modifyitems(config, items):
    first, step = map(int, config.option.shard.split("/"))
    items[:] = items[first::step]
