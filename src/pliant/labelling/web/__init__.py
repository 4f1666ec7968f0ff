"""The labelling page: its server, and its scripts in `static/`."""
