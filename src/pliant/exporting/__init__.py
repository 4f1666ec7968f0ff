"""The default detector as one ONNX file. Each module follows one of `detection` or `refinement`."""

import json

import onnx

import pliant
from pliant.detection.detector import Confidence, Detector, check_detector
from pliant.errors import OptionError
from pliant.exporting.graph import BYTE, Graph, Outputs
from pliant.exporting.ranking import rank_objects
from pliant.exporting.search import GraphSearch
from pliant.exporting.shapes import shapes_of
from pliant.features.backbones.backbone import Backbone
from pliant.io.writing import PathLike, check_target, write_file


def export(detector: Detector, path: PathLike, *, min_confidence: Confidence | None = None) -> None:
    """Write the whole detector as one ONNX file, which runs without pliant.

    Its input `image` is (H, W, 3) uint8 RGB, of any size. Its outputs, best first, are `boxes` (N, 4)
    x1, y1, x2, y2, `confidences` (N,) and `classes` (N,) int64, which index the JSON list in the metadata
    `names`. A detector that has them also gives `masks` (N, H, W) bool and `points` (N, K, 2).

    Parameters
    ----------
    detector : Detector
        One that was trained with the default features, without `rotate`.
    path : str or Path
        An existing file is replaced only if pliant exported it.
    min_confidence : float or dict, optional
        The threshold to build in, or one for each class named. By default each class has its own.

    Raises
    ------
    PliantError
        With the reason, if the detector cannot be exported.

    Examples
    --------
    >>> pliant.export(pliant.load("model.pliant"), "model.onnx")  # doctest: +SKIP

    The demo's model needs no download, and so has no network:

    >>> try:
    ...     pliant.export(pliant.load(demo / "fish.pliant"), "fish.onnx")
    ... except pliant.PliantError as error:
    ...     print(error)  # doctest: +ELLIPSIS
    cannot export this model: its features are ...
    """
    check_detector(detector)
    if reason := _obstacle(detector):
        raise OptionError(f"cannot export this model: {reason}")
    check_target(path, "onnx")
    model = detector_graph(detector, detector.thresholds(min_confidence))
    with write_file(path, "onnx") as draft:
        draft.write_bytes(model.SerializeToString())


def detector_graph(detector: Detector, thresholds: dict[str, float]) -> onnx.ModelProto:
    assert isinstance(detector.features, Backbone) and detector.second_stage
    graph = Graph()
    image = graph.input("image", BYTE, ["height", "width", 3])
    search = GraphSearch(detector.features, detector.second_stage, image)
    boxes, confidences, classes = rank_objects(detector.models, search.find(detector.models), thresholds)
    outputs: Outputs = {
        "boxes": (boxes, ["objects", 4]),
        "confidences": (confidences, ["objects"]),
        "classes": (classes, ["objects"]),
    }
    if detector.shapes:
        outputs |= shapes_of(search, detector.shapes, detector.classes, boxes, classes)
    model = graph.model(outputs)
    model.producer_version = pliant.__version__
    facts = {"names": detector.classes, "thresholds": list(thresholds.values())}
    onnx.helper.set_model_props(model, {name: json.dumps(value) for name, value in facts.items()})
    return model


def _obstacle(detector: Detector) -> str | None:
    components = [component for model in detector.models for component in model.components]
    if not isinstance(detector.features, Backbone):
        return (
            f"its features are {detector.features.name}, which pliant's own code computes, not a network; "
            "train it with the default features"
        )
    if not detector.second_stage:
        return "it has no second stage; train it again with the default features and box regression"
    if detector.rotate:
        return "it searches turned copies of each image, which the file cannot; train it without rotate"
    if any(component.window_filters() is None for component in components):
        return f"the method {detector.method} is not a fixed set of filters; train it with the default method"
    if any(shapes.weights is None for shapes in detector.shapes):
        return "its masks or points are the means of its templates; train it again with the defaults"
    return None
