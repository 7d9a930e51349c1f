"""The shapes of the HTTP API, shared by the server, its OpenAPI document and the client."""

# ruff: noqa: F403

from pombo.models.accounts import *
from pombo.models.audit import *
from pombo.models.common import *
from pombo.models.deliveries import *
from pombo.models.endpoints import *
from pombo.models.events import *
from pombo.models.holds import *
from pombo.models.imports import *
from pombo.models.kinds import *
from pombo.models.pulling import *
from pombo.models.search import *
from pombo.models.service import *
