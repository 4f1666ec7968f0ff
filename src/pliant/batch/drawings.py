"""The folder of pictures with their detections drawn in."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TypeAlias

import numpy as np

from pliant.batch.sources import Source
from pliant.detection.detections import Detections
from pliant.errors import StorageError
from pliant.io.images import encode_picture
from pliant.io.video import USUAL_RATE, video_header, video_writer
from pliant.io.writing import PathLike, check_writable, is_own, write_file
from pliant.numerics.arrays import Pixels
from pliant.report.drawing import draw

Drawing: TypeAlias = bytes | Pixels
"""The file of a drawn image, or a drawn frame."""


def make_drawing(image: Path | Pixels, found: Detections, classes: Sequence[str]) -> Drawing:
    """The slow part, which runs beside the detection."""
    picture = draw(image, found, classes=classes)
    if not isinstance(image, Path):
        return np.asarray(picture)
    return encode_picture(picture, image.suffix)


class DrawingFolder:
    """Writes drawings under the names of their sources. A video appears at `end_video`."""

    def __init__(self, folder: PathLike, sources: list[Source], *, overwrite: bool) -> None:
        self.folder, self._overwrite = Path(folder), overwrite
        self._video = ExitStack()
        self._filming: tuple[Source, Callable[[Pixels, float], None]] | None = None
        check_writable(self.target(sources[0]))
        for source in sources:
            target = self.target(source)
            if not target.exists():
                continue
            if source.path.exists() and target.samefile(source.path):
                raise StorageError(f"{target}: its drawing would replace it; draw into another folder")
            if not overwrite and not is_own(target, "video" if source.has_frames else "picture"):
                raise StorageError(
                    f"{target}: exists and is not a drawing; use another folder or --overwrite"
                )

    def target(self, source: Source) -> Path:
        kept = (".mp4",) if source.has_frames else (".jpg", ".jpeg", ".png")
        return self.folder / (source.name + ("" if source.name.lower().endswith(kept) else kept[0]))

    def add(self, source: Source, drawing: Drawing, time: float | None) -> None:
        if self._filming and self._filming[0] != source:
            self.end_video()
        if isinstance(drawing, bytes):
            with write_file(self.target(source), "picture", overwrite=self._overwrite) as draft:
                draft.write_bytes(drawing)
            return
        if not self._filming:
            rate = USUAL_RATE if source.live else video_header(source.path).rate
            writer = video_writer(self.target(source), rate, overwrite=self._overwrite)
            self._filming = source, self._video.enter_context(writer)
        self._filming[1](drawing, time or 0)

    def end_video(self) -> None:
        self._video.close()
        self._filming = None

    def close(self) -> None:
        """Give up a video that was not ended."""
        self._video.__exit__(GeneratorExit, GeneratorExit(), None)
