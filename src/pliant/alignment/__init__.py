"""Non-rigid alignment of two images."""
