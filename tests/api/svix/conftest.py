import pytest

from pombo.server.front import create_front
from tests.support.svix import Svix


@pytest.fixture
def world_options():
    return {"default_policy": "standard", "app": create_front}


@pytest.fixture
async def svix(world):
    """With the application acme."""
    svix = Svix(world)
    await svix.app()
    return svix
