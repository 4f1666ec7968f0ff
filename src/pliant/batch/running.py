"""A whole batch: search every input, and write results, drawings and labels as they come."""

import logging
import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from pliant.batch.drawings import DrawingFolder
from pliant.batch.formats import Coco, Csv, Entry, Format, JsonLines, format_name
from pliant.batch.labels import LabelFolder
from pliant.batch.result_file import Key, ResultFile, ResultStream
from pliant.batch.searching import Result, search
from pliant.batch.sources import Inputs, Source, as_paths, find_sources, location
from pliant.datasets import Dataset, load_dataset
from pliant.detection.detector import Detector, check_detector, choose_classes
from pliant.errors import DatasetError, ImageError, OptionError, StorageError
from pliant.execution.parallel import Jobs
from pliant.execution.progress import Progress
from pliant.io.images import is_drawing
from pliant.io.storage import PathLike
from pliant.io.video import is_video, video_header

log = logging.getLogger("pliant")


@dataclass
class Summary:
    """Counts of one run. `images` includes video frames; `resumed` are those finished by an earlier run."""

    images: int = 0
    detections: int = 0
    resumed: int = 0
    labels_written: int = 0
    labels_kept: int = 0
    errors: list[str] = field(default_factory=list)


def detect_batch(
    detector: Detector,
    inputs: Inputs,
    output: PathLike | TextIO | None = None,
    *,
    format: str | None = None,
    ids: Dataset | None = None,
    draw: PathLike | None = None,
    labels: PathLike | None = None,
    label_format: str = "voc",
    resume: bool = False,
    overwrite: bool = False,
    on_result: Callable[[Result], None] | None = None,
    jobs: Jobs = None,
    progress: Progress | None = None,
    **detect_options: Any,
) -> Summary:
    """Search the images and videos in `inputs` (files and folders), writing as it goes.

    `output` is a file or a text stream, in the `format` "jsonl", "csv" or "coco" (default: by its suffix).
    COCO results keep the ids of the dataset `ids`, or of COCO annotations in the input folder. `draw` and
    `labels` are folders for drawings and for "voc" or "yolo" label files. `resume` goes on with an
    interrupted `output`. Label files, and files that pliant did not write, are replaced only with
    `overwrite`. `detect_options` go to `Detector.detect`.

    A file that cannot be read is logged and listed in the summary; if none can, `ImageError` is raised.
    """
    check_detector(detector)
    classes = choose_classes(detect_options.get("classes"), detector.classes, "the model")
    detect_options["classes"] = classes
    inputs = as_paths(inputs)
    sources = find_sources(inputs, leave_out=draw)
    drawings = None if draw is None else DrawingFolder(draw, sources, overwrite=overwrite)
    label_files = None
    if labels is not None:
        label_files = LabelFolder(labels, label_format, detector.classes, overwrite=overwrite)
        if any(is_video(source.path) for source in sources):
            log.warning("Video frames get no label files")
    results: ResultStream | None = None
    if isinstance(output, str | os.PathLike):
        layout = _format(format_name(output, format), classes, inputs, sources, ids)
        results = ResultFile(output, layout, overwrite=overwrite)
    elif output is not None:
        results = ResultStream(_format(format_name(None, format), classes, inputs, sources, ids), output)
    finished: set[Key] = set()
    if resume:
        if not isinstance(results, ResultFile):
            raise OptionError("--resume needs the file to go on with: give -o")
        finished, witnesses = results.resume({location(source.path) for source in sources})
        if not all(_agrees(detector, detect_options, witness) for witness in witnesses):
            raise StorageError(
                f"{output}: cannot resume: it was made with another model, options, device or images"
            )
    # A drawn video cannot be continued, so an unfinished one is searched again from its start.
    redrawn = {
        one for one in sources if drawings and is_video(one.path) and not drawings.target(one).exists()
    }
    summary = Summary()

    def is_finished(source: Source, frame: int | None) -> bool:
        return bool(finished) and (location(source.path), frame) in finished

    def wanted(source: Source, frame: int | None) -> bool:
        summary.resumed += is_finished(source, frame)
        return source in redrawn or not is_finished(source, frame)

    total = sum(_steps(source) for source in sources) if progress else 0
    with ExitStack() as stack:
        if results:
            stack.callback(results.close)
        if drawings:
            stack.enter_context(drawings)
        stream = search(detector, sources, detect_options, jobs=jobs, wanted=wanted, drawn=bool(drawings))
        for source, result, drawing in stack.enter_context(closing(stream)):
            if result.detections is None:
                if len(sources) == 1 and not summary.images + summary.resumed:
                    raise ImageError(result.error)
                log.warning("%s", result.error)
                summary.errors.append(str(result.error))
                continue
            if drawings and drawing is not None:
                drawings.add(source, drawing, result.time)
            if is_finished(source, result.frame):
                continue
            if label_files and result.frame is None and not is_drawing(source.path):
                label_files.add(source, result.detections)
            if results:  # last, so that an image listed there needs nothing more
                results.add(result)
            summary.images += 1
            summary.detections += len(result.detections)
            if on_result:
                on_result(result)
            if progress:
                done = summary.images + summary.resumed + len(summary.errors)
                progress("Detecting", done, total if done <= total else 0)
    if not summary.images + summary.resumed:
        raise ImageError(f"none of the {len(sources)} files can be read")
    if label_files:
        summary.labels_written, summary.labels_kept = label_files.written, label_files.kept
    return summary


def _format(
    name: str, classes: Sequence[str], inputs: list[Path], sources: list[Source], ids: Dataset | None
) -> Format:
    if name != "coco":
        return Csv() if name == "csv" else JsonLines()
    if ids is None:
        folders = {path if path.is_dir() else path.parent for path in inputs}
        if len(folders) == 1 and any((folder := folders.pop()).glob("*.json")):
            with suppress(DatasetError):
                beside = load_dataset(folder)
                layout = Coco(classes, sources, beside)
                log.info("Using the image and category ids of %s", beside.source)
                return layout
        log.info("Numbering images and classes from 1; --ids keeps those of a COCO annotation file")
    return Coco(classes, sources, ids)


def _agrees(detector: Detector, options: dict[str, Any], entry: Entry) -> bool:
    """Whether searching an earlier image again gives what the file lists."""
    sources = [Source(Path(entry.image), "")]
    stream = search(detector, sources, options, jobs=1, wanted=lambda _, frame: frame == entry.frame)
    with closing(stream):
        found = next((result.detections for _, result, _ in stream), None)
    if found is None:
        return True  # it has gone since, which says nothing about the model
    marks, listed = np.column_stack([found.confidences, found.boxes[:, :2]]), np.reshape(entry.marks, (-1, 3))
    slack = np.full(listed.shape, 0.03)
    slack[:, 0] = 0.01 * listed[:, 0] * (1 - listed[:, 0]) + 1e-6  # a hundredth of the odds
    return marks.shape == listed.shape and bool((np.abs(marks - listed) < slack).all())


def _steps(source: Source) -> int:
    with suppress(ImageError):
        if is_video(source.path):
            return video_header(source.path).frames
    return 1
