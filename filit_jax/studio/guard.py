"""Keeping the studio to its own page: no other site or host name may reach it."""

from collections.abc import Awaitable, Callable

from fastapi import Request, Response
from fastapi.responses import JSONResponse

MAX_UPLOAD_BYTES = 512 * 2**20
MAX_UPLOAD_FILES = 1000  # Starlette's own limit.
MAX_JSON_BYTES = 16 * 2**20
_HOSTS = ("127.0.0.1", "localhost")
_UPLOADS = ("/api/photos", "/api/export", "/api/open", "/api/add", "/api/view", "/api/backdrop")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _refusal(request: Request) -> tuple[int, str] | None:
    headers = request.headers
    path = request.scope["path"]
    # Any port is allowed, for tunnels. Checking the host name stops DNS rebinding.
    host = headers.get("host", "")
    if host.partition(":")[0] not in _HOSTS:
        return 403, "The studio answers only as 127.0.0.1 or localhost."
    followed_link = (request.method, path) == ("GET", "/")
    if headers.get("origin", f"http://{host}") != f"http://{host}" or not (
        followed_link or headers.get("sec-fetch-site", "none") in ("none", "same-origin")
    ):
        return 403, "The studio answers only its own page."
    if "transfer-encoding" in headers:
        return 411, "A request must state its length."
    limit = MAX_UPLOAD_BYTES if path in _UPLOADS else MAX_JSON_BYTES
    if int(headers.get("content-length", 0)) > limit:
        return 413, f"That is over the limit of {limit >> 20} MiB."
    return None


async def guard(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    """Refuses a request before its body is read, or lets it through."""
    refusal = _refusal(request)
    response = (
        JSONResponse({"detail": refusal[1]}, refusal[0]) if refusal else await proceed(request)
    )
    response.headers.update(_HEADERS)
    return response
