"""A detector behind HTTP (the `web` extra)."""

from pliant.serving.app import create_app
from pliant.serving.server import serve

__all__ = ["create_app", "serve"]
