"""Frozen pretrained networks as `Features`."""
