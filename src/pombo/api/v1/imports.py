"""The route that `pombo import svix` writes through."""

from pombo.api.operation import Call, Routes
from pombo.models import MAX_BATCH_BYTES, ImportResults, SvixImport
from pombo.operations.svix import importing

routes = Routes("Imports")


@routes.add("POST", "/v1/imports/svix", ImportResults, body=SvixImport, max_bytes=MAX_BATCH_BYTES)
async def import_from_svix(call: Call[SvixImport]) -> ImportResults:
    """Bring in an application with all its endpoints, or an event type, as read from Svix.

    Sent again, it takes what has changed in Svix and keeps what has been changed here.
    """
    return await importing.import_from_svix(call.engine, call.input)
