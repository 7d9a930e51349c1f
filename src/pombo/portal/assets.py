"""The style sheets, the script and the logo."""

from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from pombo.config.settings import Portal

STATIC = Path(__file__).with_name("static")

# The relative luminance at which black text and white text have the same contrast.
_MID_LUMINANCE = 0.179
_BRAND_HEADERS = {
    "cache-control": "max-age=300",
    # Without this, an SVG logo could run a script when it is opened in a tab of its own.
    "content-security-policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox",
    "x-content-type-options": "nosniff",
}


def routes(brand: Portal) -> list[BaseRoute]:
    async def theme(_: Request) -> Response:
        css = f":root {{ --accent: {brand.accent}; --on-accent: {_text_on(brand.accent)}; }}"
        return Response(css, headers=_BRAND_HEADERS, media_type="text/css")

    async def logo(_: Request) -> Response:
        return FileResponse(brand.logo or STATIC / "logo.svg", headers=_BRAND_HEADERS)

    return [
        Route("/portal/assets/theme.css", theme),
        Route("/portal/assets/logo", logo),
        Mount("/portal/assets", StaticFiles(directory=STATIC)),
    ]


def _text_on(colour: str) -> str:
    """Black or white, whichever is easier to read on this colour by WCAG's formula."""
    red, green, blue = (
        part / 3294.6 if part <= 10 else ((part / 255 + 0.055) / 1.055) ** 2.4
        for part in bytes.fromhex(colour[1:])
    )
    return "#000" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > _MID_LUMINANCE else "#fff"
