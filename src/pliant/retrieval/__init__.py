"""Distances between crops, and a gallery to search by them."""
