"""An HTTP/1.1 server for ASGI apps, which bounds all that a client can make it hold."""

from pombo.server.http.server import serving
from pombo.server.http.sockets import listen_on, local_url

__all__ = ["listen_on", "local_url", "serving"]
