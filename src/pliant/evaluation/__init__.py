"""How good results are: average precision of detectors and of retrieval, and keypoint accuracy."""

from pliant.evaluation.detectors import evaluate
from pliant.evaluation.results import ClassScore, Evaluation, Mistake

__all__ = ["ClassScore", "Evaluation", "Mistake", "evaluate"]
