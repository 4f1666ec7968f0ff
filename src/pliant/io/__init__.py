"""Files: images, videos, and pliant's own archives."""
