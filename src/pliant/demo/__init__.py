"""A first run that needs no data: generated scenes of a bending fish in clutter."""

from pliant.demo.running import run_demo
from pliant.demo.scenes import make_scene, write_scenes

__all__ = ["make_scene", "run_demo", "write_scenes"]
