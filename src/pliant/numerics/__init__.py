"""Arithmetic that knows nothing of images: array types, boxes, compiled loops and the SVM."""
