"""A whole batch: search every input, and write results, counts, drawings and labels as they come."""

import logging
import os
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from typing import Any, TextIO

from pliant.batch.coco_ids import coco_ids
from pliant.batch.counts import CountTable, Tally, counts_file
from pliant.batch.drawings import DrawingFolder
from pliant.batch.formats import Coco, Csv, Format, JsonLines, format_name
from pliant.batch.journal import Identity, file_identity, run_settings
from pliant.batch.labels import LabelFolder
from pliant.batch.result_file import ResultFile, ResultStream
from pliant.batch.searching import Result, Searched
from pliant.batch.sources import Inputs, Source, as_list, find_sources, location
from pliant.batch.streaming import Request
from pliant.batch.tracking import DistinctCounter
from pliant.datasets import Dataset
from pliant.detection.detector import Detector, choose_classes
from pliant.errors import ImageError, OptionError
from pliant.execution.parallel import Jobs
from pliant.execution.progress import Progress
from pliant.io.images import is_drawing
from pliant.io.video import is_video, video_header
from pliant.io.writing import PathLike, as_path

log = logging.getLogger("pliant")


@dataclass
class Summary:
    """Counts of one run. `images` includes video frames; `resumed` are those finished by an earlier run.

    `distinct` has, for each tracked video, its number of distinct objects of each class.
    """

    images: int = 0
    detections: int = 0
    resumed: int = 0
    labels_written: int = 0
    labels_kept: int = 0
    errors: list[str] = field(default_factory=list)
    distinct: dict[str, dict[str, int]] = field(default_factory=dict)


def detect_batch(
    detector: Detector,
    inputs: Inputs,
    output: PathLike | TextIO | None = None,
    *,
    format: str | None = None,
    ids: Dataset | PathLike | None = None,
    counts: PathLike | None = None,
    draw: PathLike | None = None,
    labels: PathLike | None = None,
    label_format: str = "voc",
    every: int = 1,
    track: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    on_result: Callable[[Result], None] | None = None,
    jobs: Jobs = None,
    progress: Progress | None = None,
    **detect_options: Any,
) -> Summary:
    """Search images and videos, and write what is found as it comes, as `pliant detect` does.

    Parameters
    ----------
    detector, inputs, every, track, jobs, **detect_options
        As for `detect_files`. Ctrl-C ends a camera or stream as if it had finished.
    output : path or text stream, optional
    format : {"jsonl", "csv", "coco"}, optional
        By default, the suffix of `output` tells.
    ids : Dataset or path, optional
        COCO results keep its ids. By default, those of COCO annotations in the input folder.
    counts : path, optional
        A CSV file with a row for every image or frame, and a column for each class.
    draw, labels : path, optional
        Folders for drawings, and for label files in the `label_format` "voc" or "yolo".
    resume : bool
        Go on with an interrupted `output`.
    overwrite : bool
        Replace label files, and files that pliant did not write.
    on_result, progress : callable, optional
        Called with each `Result`, and as `progress(stage, done, total)`.

    Returns
    -------
    Summary
        A file that cannot be read is logged and listed in `errors`; if none can, `ImageError` is raised.

    Examples
    --------
    >>> detector = pliant.load(demo / "fish.pliant")
    >>> pliant.detect_batch(detector, demo / "scenes/test", "found.jsonl", counts="counts.csv").images
    40
    """
    inputs = as_list(inputs)
    sources = find_sources(inputs, leave_out=None if draw is None else as_path(draw))
    request = Request(detector, sources, detect_options, every=every, track=track, jobs=jobs)
    classes = choose_classes(detect_options.get("classes"), detector.classes, "the model")
    request.options["classes"] = classes
    to_file = isinstance(output, str | os.PathLike)
    if not (output is None or to_file or hasattr(output, "write")):
        raise OptionError(f"output must be a path or a text stream, not {type(output).__name__}")
    for name, callback in (("on_result", on_result), ("progress", progress)):
        if not (callback is None or callable(callback)):
            raise OptionError(f"{name} must be a function, not {type(callback).__name__}")
    if resume and (not to_file or sources[0].live):
        raise OptionError("--resume needs files as input, and the file to go on with: give -o")

    with ExitStack() as stack:
        outputs = _Outputs(sources, classes)
        if counts is not None:
            table = CountTable(classes, frames=any(source.has_frames for source in sources), tracks=track)
            outputs.counts = stack.enter_context(counts_file(counts, table, overwrite=overwrite))
        if draw is not None:
            outputs.drawings = stack.enter_context(closing(DrawingFolder(draw, sources, overwrite=overwrite)))
        if labels is not None:
            outputs.labels = LabelFolder(
                as_path(labels), label_format, detector.classes, sources, overwrite=overwrite
            )
            if any(source.has_frames for source in sources):
                log.warning("Video frames get no label files")
        if output is not None:
            if (name := format_name(output, format)) == "coco":
                layout: Format = Coco(classes, coco_ids(ids, inputs, classes, sources))
            else:
                layout = Csv() if name == "csv" else JsonLines()
            if isinstance(output, str | os.PathLike):
                proposals = labels and (location(labels), label_format)
                settings = run_settings(request, format=layout.settings, labels=proposals)
                outputs.results = ResultFile(output, layout, settings, overwrite=overwrite)
            else:
                outputs.results = ResultStream(layout, output)
            stack.callback(outputs.results.close)
        finished = outputs.resume(track) if resume else set()

        summary = outputs.summary
        total = sum(_steps(source, every) for source in sources) if progress else 0
        stream = request.results(drawn=draw is not None, finished=finished)
        with closing(stream), suppress(*[KeyboardInterrupt] * bool(sources[0].live)):
            for searched in stream:
                outputs.add(searched)
                if on_result and searched.result.detections is not None:
                    on_result(searched.result)
                if progress:
                    done = summary.images + summary.resumed + len(summary.errors)
                    progress("Detecting", done, total if done <= total else 0)
        outputs.end_video()
        if not summary.images + summary.resumed:
            raise ImageError(f"none of the {len(sources)} inputs can be read")
    if outputs.labels:
        summary.labels_written, summary.labels_kept = outputs.labels.written, outputs.labels.kept
    return summary


class _Outputs:
    """Hands each result to every output that was asked for."""

    results: ResultStream | None = None
    counts: CountTable | None = None
    drawings: DrawingFolder | None = None
    labels: LabelFolder | None = None

    def __init__(self, sources: list[Source], classes: list[str]) -> None:
        self.summary, self._classes = Summary(), classes
        self._sources = {location(source.path): source for source in sources}
        # Taken before the search: a file that changes during it must not pass for searched.
        self._identities = {path: file_identity(source.path) for path, source in self._sources.items()}
        self._last_frame: tuple[Identity, Tally] | None = None
        self._distinct = DistinctCounter()

    def resume(self, track: bool) -> set[tuple[str, int | None]]:
        """The location and frame of what an earlier run finished; a whole video has the frame None."""

        def redo(path: str, whole: bool) -> bool:
            # Tracks and a drawn video cannot be continued.
            if self.drawings:
                return not (whole and self.drawings.target(self._sources[path]).exists())
            return track and not whole

        assert isinstance(self.results, ResultFile)
        finished = set()
        for tally in self.results.resume(self._sources, redo):
            finished.add((path := location(tally.image), tally.frame))
            if tally.frame is not None or not is_video(path):
                self.summary.resumed += path in self._sources
                self._count(tally, track)
        return finished

    def add(self, searched: Searched) -> None:
        source, result, drawing = searched
        if self._last_frame and self._last_frame[1].image != result.name:
            self.end_video()
        found = result.detections
        if found is None:
            if len(self._sources) == 1 and not self.summary.images + self.summary.resumed:
                raise ImageError(result.error)
            log.warning("%s", result.error)
            self.summary.errors.append(str(result.error))
            self._last_frame, self._distinct = None, DistinctCounter()
            return
        if found.track_ids is not None:
            self._distinct.add(found)
        identity, tally = self._identities[location(source.path)], Tally.of(result, self._distinct.counts)
        if self.drawings and drawing is not None:
            self.drawings.add(source, drawing, result.time)
        if self.labels and result.frame is None and not is_drawing(source.path):
            self.labels.add(source, found)
        if self.results:  # last, so that an image listed there needs nothing more
            self.results.add(result, identity, tally)
        self._count(tally, found.track_ids is not None)
        self._last_frame = None if result.frame is None else (identity, tally)
        self.summary.images += 1
        self.summary.detections += len(found)

    def end_video(self) -> None:
        if self.drawings:
            self.drawings.end_video()
        if self.results and self._last_frame:
            self.results.end_video(*self._last_frame)
        self._last_frame, self._distinct = None, DistinctCounter()

    def _count(self, tally: Tally, tracked: bool) -> None:
        if self.counts:
            self.counts.add(tally)
        if tracked:
            self.summary.distinct[tally.image] = {name: tally.distinct.get(name, 0) for name in self._classes}


def _steps(source: Source, every: int) -> int:
    with suppress(ImageError):
        if source.has_frames:
            return 0 if source.live else -(-video_header(source.path).frames // every)
    return 1
