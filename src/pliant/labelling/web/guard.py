"""Who may ask: this machine's own page, which knows the token. Other sites in the same browser may not."""

import secrets

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 50_000_000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """The page is at `/?token=TOKEN` and all else under `/TOKEN/`. A cookie would go to other ports too."""

    def __init__(self, app: ASGIApp, port: int, token: str) -> None:
        self._app, self._token = app, token
        names = ("127.0.0.1", "localhost")
        self._hosts = {f"{name}:{port}" for name in names} | set(names if port == 80 else ())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        refusal = self._refusal(Request(scope))
        await (PlainTextResponse(*refusal) if refusal else self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> tuple[str, int] | None:
        host, path = request.headers.get("host"), request.scope["path"]
        if host not in self._hosts or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            return "Only pliant's own page, on this machine, may ask.", 403
        given = request.query_params.get("token", "") if path == "/" else path[1:].partition("/")[0]
        if not secrets.compare_digest(given.encode(errors="replace"), self._token.encode()):
            return "Open the whole address that `pliant label` printed, with its token.", 403
        if (
            "transfer-encoding" in request.headers
            or int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES
        ):
            return f"A request states its length, of at most {MAX_BODY_BYTES // 10**6} MB.", 413
        return None
