"""An OAuth2 server built on Authlib, which judges each token request. It is a `Receiver`'s answer.

server = AuthorizationServer()
async with Receiver(certificate(), default=server.answer) as tokens:
    ...   # tokens.url("/token") is the token URL
"""

import json
from secrets import token_urlsafe
from urllib.parse import parse_qsl

from authlib.oauth2 import rfc6749, rfc6750
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload

from tests.support.receiver import reply

# These have the characters that RFC 6749, section 2.3.1, has a client escape.
CLIENT_ID = "pombo: ação"
CLIENT_SECRET = "s3cr+t/with %41 & =:"
SCOPES = ["hooks:read", "hooks:write"]


class _Client(rfc6749.ClientMixin):
    def __init__(self, auth_method):
        self.auth_method = auth_method

    def get_client_id(self):
        return CLIENT_ID

    def check_client_secret(self, client_secret):
        return client_secret == CLIENT_SECRET

    def check_endpoint_auth_method(self, method, endpoint):
        return method == self.auth_method

    def check_grant_type(self, grant_type):
        return grant_type == "client_credentials"

    def get_allowed_scope(self, scope):
        return scope or ""


class _Grant(rfc6749.ClientCredentialsGrant):
    TOKEN_ENDPOINT_AUTH_METHODS = ("client_secret_basic", "client_secret_post")


class _Request(rfc6749.OAuth2Request):
    def __init__(self, received):
        headers = {name.title(): value for name, value in received.headers.items()}
        super().__init__(
            received.method, f"https://{headers['Host']}{received.path}", headers=headers
        )
        self.payload = BasicOAuth2Payload(dict(parse_qsl(received.body.decode())))

    @property
    def form(self):
        return self.payload.data


class AuthorizationServer(rfc6749.AuthorizationServer):
    """`issued` has every token so far, and `valid` those that `guard` lets in."""

    def __init__(self, auth_method="client_secret_basic", life_s=3600, token_bytes=32):
        super().__init__(scopes_supported=SCOPES)
        self.issued, self.valid = [], set()
        self._client = _Client(auth_method)
        self.register_grant(_Grant)
        tokens = rfc6750.BearerTokenGenerator(
            lambda **_: token_urlsafe(token_bytes), expires_generator=life_s
        )
        self.register_token_generator("default", tokens)

    async def answer(self, request, writer):
        writer.write(self.create_token_response(request))

    async def guard(self, request, writer):
        """The answer of a receiver that wants one of this server's tokens."""
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        writer.write(reply(200 if token in self.valid else 401))

    def query_client(self, client_id):
        return self._client if client_id == CLIENT_ID else None

    def save_token(self, token, request):
        self.issued.append(token["access_token"])
        self.valid.add(token["access_token"])

    def create_oauth2_request(self, request):
        return _Request(request)

    def handle_response(self, status, body, headers):
        return reply(status, json.dumps(body).encode(), dict(headers))

    def send_signal(self, name, *args, **kwargs):
        pass
