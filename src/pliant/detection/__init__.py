"""Finding objects with trained templates."""
