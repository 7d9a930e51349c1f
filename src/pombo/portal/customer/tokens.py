"""Making and revoking the tokens of a pull endpoint."""

from starlette.responses import Response

from pombo import models
from pombo.domain.refusal import not_found
from pombo.operations import endpoints
from pombo.operations.access import pull_tokens
from pombo.portal.page import ENDPOINT, Pages
from pombo.portal.visit import Visit, convert

pages = Pages()


@pages.add("POST", ENDPOINT + "/tokens")
async def create_token(visit: Visit) -> Response:
    new = convert({"name": visit.form.get("name", "").strip() or None}, models.NewToken)
    endpoint = await endpoints.get_endpoint(*visit.endpoint)
    made = await pull_tokens.create_token(*visit.endpoint, new)
    server = visit.engine.settings.public_url or str(visit.request.base_url).rstrip("/")
    return visit.render("customer/new_token", endpoint=endpoint, token=made.token, server=server)


@pages.add("GET POST", ENDPOINT + "/tokens/{token_id}")
async def revoke_token(visit: Visit) -> Response:
    endpoint, token_id = await endpoints.get_endpoint(*visit.endpoint), visit.path["token_id"]
    if visit.posted:
        await pull_tokens.revoke_token(*visit.endpoint, token_id)
        return visit.redirect(f"/endpoints/{endpoint.id}", done="token_revoked")
    for token in await pull_tokens.list_tokens(*visit.endpoint):
        if token.id == token_id:
            return visit.render("customer/revoke_token", endpoint=endpoint, token=token)
    raise not_found("token")
