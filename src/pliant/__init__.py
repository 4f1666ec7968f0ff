"""Object detection and alignment with one template and the ways it bends."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pliant.errors import PliantError as PliantError

if TYPE_CHECKING:
    from pliant.alignment.coarse_to_fine import align as align
    from pliant.alignment.fit import Alignment as Alignment
    from pliant.alignment.solvers import minimise_flow as minimise_flow
    from pliant.alignment.solvers import solve_flow as solve_flow
    from pliant.batch import detect_batch as detect_batch
    from pliant.batch import detect_files as detect_files
    from pliant.datasets import Dataset as Dataset
    from pliant.datasets import Sample as Sample
    from pliant.datasets import load_dataset as load_dataset
    from pliant.detection.detections import Detections as Detections
    from pliant.detection.detector import Detector as Detector
    from pliant.detection.detector import load as load
    from pliant.evaluation import evaluate as evaluate
    from pliant.exporting import export as export
    from pliant.features.hog import hog as hog
    from pliant.report.drawing import draw as draw
    from pliant.report.evaluation_page import write_report as write_report
    from pliant.report.model_page import write_model_page as write_model_page
    from pliant.retrieval.distances import distance_matrices as distance_matrices
    from pliant.retrieval.distances import distance_matrix as distance_matrix
    from pliant.retrieval.gallery import build_index as build_index
    from pliant.retrieval.index import Index as Index
    from pliant.retrieval.index import load_index as load_index
    from pliant.training import learn_basis as learn_basis
    from pliant.training import train as train

# Names load on first use, so that `import pliant` and `pliant --help` need neither NumPy nor Numba.
_HOMES = {
    "Alignment": "alignment.fit",
    "Dataset": "datasets",
    "Detections": "detection.detections",
    "Detector": "detection.detector",
    "Index": "retrieval.index",
    "Sample": "datasets",
    "align": "alignment.coarse_to_fine",
    "build_index": "retrieval.gallery",
    "detect_batch": "batch",
    "detect_files": "batch",
    "distance_matrices": "retrieval.distances",
    "distance_matrix": "retrieval.distances",
    "draw": "report.drawing",
    "evaluate": "evaluation",
    "export": "exporting",
    "hog": "features.hog",
    "learn_basis": "training",
    "load": "detection.detector",
    "load_dataset": "datasets",
    "load_index": "retrieval.index",
    "minimise_flow": "alignment.solvers",
    "solve_flow": "alignment.solvers",
    "train": "training",
    "write_model_page": "report.model_page",
    "write_report": "report.evaluation_page",
}
__all__ = ["PliantError"]
__all__.extend(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("pliant")
    if name not in _HOMES:
        raise AttributeError(f"module 'pliant' has no attribute {name!r}")
    return getattr(import_module(f"pliant.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
