"""The folder of pictures with their detections drawn in."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import TypeAlias

import numpy as np

from pliant.batch.sources import Source
from pliant.detection.detections import Detections
from pliant.errors import ImageError, StorageError
from pliant.io.images import encode_picture, is_drawing
from pliant.io.video import is_video, video_header, video_writer
from pliant.io.writing import SIGNATURE, PathLike, atomic, check_writable
from pliant.numerics.arrays import Pixels
from pliant.report.drawing import draw

Drawing: TypeAlias = bytes | Pixels
"""The file of a drawn image, or a drawn frame."""

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png", ".mp4")


def make_drawing(image: Path | Pixels, found: Detections, classes: Sequence[str]) -> Drawing:
    """The slow part, which runs beside the detection."""
    picture = draw(image, found, classes=classes)
    if not isinstance(image, Path):
        return np.asarray(picture)
    return encode_picture(picture, image.suffix)


class DrawingFolder:
    """Writes drawings under the names of their sources. Use it in a `with` block, which ends any video."""

    def __init__(self, folder: PathLike, sources: list[Source], *, overwrite: bool) -> None:
        self.folder = Path(folder)
        self._video = ExitStack()
        self._filming: tuple[Source, Callable[[Pixels, float], None]] | None = None
        check_writable(self.target(sources[0]))
        for source in sources:
            target = self.target(source)
            if not target.exists():
                continue
            if source.path.exists() and target.samefile(source.path):
                raise StorageError(f"{target}: its drawing would replace it; draw into another folder")
            if not overwrite and not _is_drawing(target):
                raise StorageError(
                    f"{target}: exists and is not a drawing; use another folder or --overwrite"
                )

    def target(self, source: Source) -> Path:
        added = ".mp4" if is_video(source.path) else ".jpg"
        return self.folder / (source.name + ("" if source.name.lower().endswith(_KEPT_SUFFIXES) else added))

    def add(self, source: Source, drawing: Drawing, time: float | None) -> None:
        if self._filming and self._filming[0] != source:
            self._video.close()
            self._filming = None
        if isinstance(drawing, bytes):
            with atomic(self.target(source)) as draft:
                draft.write_bytes(drawing)
            return
        if not self._filming:
            writer = video_writer(self.target(source), video_header(source.path).rate, comment=SIGNATURE)
            self._filming = source, self._video.enter_context(writer)
        self._filming[1](drawing, time or 0)

    def __enter__(self) -> "DrawingFolder":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # Not passed on: the writer would take an error of the caller's for its own.
        if error is None:
            self._video.close()
        else:
            self._video.__exit__(GeneratorExit, GeneratorExit(), None)


def _is_drawing(path: Path) -> bool:
    try:
        return video_header(path).comment == SIGNATURE if is_video(path) else is_drawing(path)
    except (OSError, ImageError):
        return False
