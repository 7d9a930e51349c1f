"""Fixtures for pytest. Put `pytest_plugins = ["pombo.testing.fixtures"]` in conftest.py."""

from collections.abc import Iterator
from typing import Any

import pytest

from pombo.testing import RecordingReceiver, Service


@pytest.fixture
def pombo_settings() -> dict[str, Any]:
    """Override this to configure the service."""
    return {}


@pytest.fixture
def pombo(pombo_settings: dict[str, Any], monkeypatch: pytest.MonkeyPatch) -> Iterator[Service]:
    """A new, empty Pombo. POMBO_URL and POMBO_API_KEY lead to it for the length of the test."""
    with Service(**pombo_settings) as service:
        monkeypatch.setenv("POMBO_URL", service.url)
        monkeypatch.setenv("POMBO_API_KEY", service.api_key)
        yield service
        print(service.log)  # pytest shows this if the test has failed.


@pytest.fixture
def pombo_receiver(pombo: Service) -> Iterator[RecordingReceiver]:
    with RecordingReceiver(pombo.client) as receiver:
        yield receiver
