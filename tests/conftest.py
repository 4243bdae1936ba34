import os

import pytest
from hypothesis import HealthCheck, settings

from asynctree import _shared
from asynctree._calls.endpoints import forget_endpoints
from tests.support.charts import bar_chart

_SERVICES = ("ASYNCTREE", "OPENAI", "ANTHROPIC", "AZURE", "GEMINI", "OPENROUTER", "VLLM", "SGLANG")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--real-servers",
        action="store_true",
        help="also run the tests that start the servers in .ci/servers. They fail if one does not",
    )


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("real_server") and not config.getoption("--real-servers"):
            item.add_marker(pytest.mark.skip(reason="needs --real-servers"))


@pytest.fixture(autouse=True)
def no_ambient_settings(monkeypatch):
    """No test may find a real key or endpoint in the environment."""
    for name in os.environ:
        if name.startswith(_SERVICES):
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def no_shared_limits():
    """Ports are used again, and what one test taught about an endpoint must not reach the next."""
    forget_endpoints()
    _shared._recent.clear()


@pytest.fixture(scope="session")
def chart():
    """A bar chart as PNG bytes."""
    return bar_chart()
