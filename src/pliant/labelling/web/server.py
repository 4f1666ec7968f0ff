"""The page's server, on loopback only."""

import mimetypes
import os
import secrets
import socket
import sys
import threading
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse
from fastapi.staticfiles import StaticFiles

from pliant.errors import OptionError, PliantError
from pliant.labelling.loop import Loop
from pliant.labelling.photo import ConflictError
from pliant.labelling.web.api import reply, routes
from pliant.labelling.web.guard import Guard

_STATIC = Path(__file__).parent / "static"


class PageServer:
    """It listens as soon as it is made, so `address` may be opened before `run`. Port 0 takes a free one."""

    def __init__(self, loop: Loop, port: int = 0) -> None:
        try:
            self._socket = socket.create_server(("127.0.0.1", port))
        except OSError as error:
            raise OptionError(f"cannot listen on port {port}: {error.strerror}; choose another") from error
        port, token = self._socket.getsockname()[1], secrets.token_urlsafe(18)
        self.loop, self.address = loop, f"http://127.0.0.1:{port}/?token={token}"
        app = Guard(_application(loop, token), port, token)
        config = uvicorn.Config(
            app, lifespan="off", ws="none", log_level="error", timeout_graceful_shutdown=2
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until Ctrl+C or `stop`."""
        sys.setswitchinterval(0.0005)  # a picture must not wait long for a thread that reads labels
        threading.Thread(target=self.loop.folder.read_labels, daemon=True).start()
        with self._socket, self.loop:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _application(loop: Loop, token: str) -> FastAPI:
    mimetypes.add_type("text/javascript", ".js")  # Windows' registry may say otherwise
    app = FastAPI(openapi_url=None)

    @app.get("/")
    def page() -> HTMLResponse:
        return HTMLResponse((_STATIC / "index.html").read_text("utf-8").replace("{token}", token))

    @app.exception_handler(PliantError)
    @app.exception_handler(OSError)
    def explain(request: Request, error: Exception) -> Response:
        return reply(
            {"detail": str(error).replace(f"{loop.folder.root}{os.sep}", "")},
            409 if isinstance(error, ConflictError) else 400,
        )

    app.include_router(routes(loop), prefix=f"/{token}/api")
    app.mount(f"/{token}", StaticFiles(directory=_STATIC))
    return app
