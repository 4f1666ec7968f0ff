from pliant.features.quantizer import Quantizer as Rounding

__all__ = ["Rounding"]
