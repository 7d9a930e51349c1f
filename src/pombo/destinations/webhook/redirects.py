"""Says where a redirect pointed, without the secrets that a Location header often holds."""

import re
from urllib.parse import urljoin

from pombo.destinations.echoes import Masker
from pombo.domain.causes import with_detail
from pombo.domain.targets import parse_target
from pombo.models import MASK

_MAX_LOCATION_BYTES = 1024
_MAX_SEGMENTS = 12
# A path segment such as `login`, `sign-in`, `Login.aspx` or `v2`. Any other may be a secret token.
_READABLE_SEGMENT = re.compile(r"(?=.{0,20}$)(?:[A-Z]?[a-z]{2,}+|[._-])*+|v[0-9]")


def redirect_cause(url: str, location: bytes, masker: Masker) -> str | None:
    """The origin and the plain words of the path. None if the location is not an HTTP URL."""
    source = parse_target(url)
    text = location[:_MAX_LOCATION_BYTES].decode(errors="replace")
    try:
        target = parse_target(urljoin(source.url(""), text))
    except ValueError:
        return None

    def masked(text: str) -> str:
        return masker.excerpt(text.encode()).decode()

    # The endpoint's own host is no secret, even if its path has the same words.
    is_own = target.host.removeprefix("www.") == source.host.removeprefix("www.")
    authority = target.authority if is_own else masked(target.authority)
    path = "/".join(
        masked(segment) if _READABLE_SEGMENT.fullmatch(segment) else MASK
        for segment in target.path.partition("?")[0].split("/")[:_MAX_SEGMENTS]
    )
    return with_detail("redirect", f"{target.scheme}://{authority}{path}")
