"""Labelling with a model in the loop. Only `web/` knows of the browser."""
