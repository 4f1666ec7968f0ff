"""Listening."""

import ipaddress
import logging
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI
from starlette.middleware.trustedhost import TrustedHostMiddleware

from pliant.errors import OptionError

log = logging.getLogger("pliant")


def serve(
    app: FastAPI, host: str = "127.0.0.1", port: int = 8000, ready: Callable[[str], None] = log.info
) -> None:
    """Run `app` until interrupted. `ready` gets its address once it listens; port 0 is any free one."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise OptionError(f"cannot listen on {host}, port {port}: {error.strerror}") from error
    with listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address, port = listener.getsockname()[:2]
        name = f"[{host}]" if ":" in host else host
        if ipaddress.ip_address(address).is_loopback:
            # A web page that points its own name at this machine must not get answers.
            app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1", name])
        else:
            log.warning("Anyone who can reach %s may use this model: there is no password", host)
        ready(f"http://{name}:{port}/")
        uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False)).run([listener])
