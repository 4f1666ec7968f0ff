"""The page's requests, each a thin layer over the folder or the loop."""

import json
import os
import shlex
import subprocess
from dataclasses import asdict
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Body, HTTPException, Response
from pydantic import BaseModel, Field

from pliant.errors import ImageError
from pliant.labelling.converting import convert
from pliant.labelling.exporting import export_labels
from pliant.labelling.files.base import Box
from pliant.labelling.found import Found
from pliant.labelling.frames import save_distinct_frames
from pliant.labelling.loop import Loop
from pliant.labelling.photo import FolderPhoto, State
from pliant.labelling.web.pictures import picture
from pliant.labelling.web.status import row, status

MAX_BOXES = 10_000
Text = Annotated[str, Body(embed=True)]
Number = Annotated[float, Field(ge=0, le=1e6)]


class SentBox(BaseModel):
    corners: tuple[Number, Number, Number, Number]
    label: str
    ignore: bool = False
    entry: str = ""
    pending: bool = False
    confidence: Number | None = None


class SentBoxes(BaseModel):
    boxes: list[SentBox] = Field(max_length=MAX_BOXES)

    def as_boxes(self) -> list[Box]:
        return [Box(**dict(box)) for box in self.boxes]


class Edit(SentBoxes):
    state: State
    version: str
    writer: str = Field(min_length=1)
    finished: bool = False


def routes(loop: Loop) -> APIRouter:
    api, folder = APIRouter(), loop.folder
    frames_done: dict[str, float] = {}

    def photo_of(id: str) -> FolderPhoto:
        if id not in folder.photos:
            raise HTTPException(404, "the photo is no longer in the folder")
        return folder.photos[id]

    @api.get("/status")
    def get_status(listing: int = -1, since: int = -1) -> Response:
        return reply(status(loop, listing, since) | {"frames": frames_done})

    @api.get("/photos/{id}/picture")
    def get_picture(id: str, kind: Literal["thumbnail", "screen", "full"]) -> Response:
        photo = photo_of(id)
        try:
            photo.check_inside()
            return Response(picture(photo.path, kind), media_type="image/jpeg")
        except ImageError as error:
            folder.note_fault(photo, error)
            raise

    @api.get("/photos/{id}/labels")
    def get_labels(id: str) -> Response:
        folder.ready.wait()
        stored, labels = folder.open(photo_of(id))
        loop.opened(stored.photo)
        about = {"size": stored.frame.size, "file": stored.editor.file.name, "heldOut": stored.photo.held_out}
        return reply(asdict(labels) | about | {"keepsIgnored": stored.editor.keeps_ignored})

    @api.put("/photos/{id}/labels")
    def put_labels(id: str, edit: Edit) -> Response:
        photo, boxes = photo_of(id), edit.as_boxes()
        loop.hold(photo)
        labels = folder.save(photo, boxes, edit.state, edit.version, edit.writer)
        if edit.finished:
            loop.finished(photo, boxes)
        return reply({"version": labels.version, "row": row(photo), "classes": folder.classes})

    @api.get("/photos/{id}/proposals")
    def get_proposals(id: str) -> Response:
        offer = loop.propose(photo_of(id))
        return reply(offer and {"threshold": offer.threshold, "boxes": _pending(offer.found)})

    @api.post("/photos/{id}/similar")
    def find_similar(id: str, given: SentBoxes) -> Response:
        photo, boxes = photo_of(id), given.as_boxes()
        photo.check_inside()
        drawn = [box for box in boxes if not box.pending and not box.ignore]
        return reply(_pending(loop.similar(photo, drawn, boxes)) if drawn else [])

    @api.post("/classes")
    def add_class(name: Text) -> Response:
        return reply({"name": folder.add_class(name), "classes": folder.classes})

    @api.post("/classes/rename")
    def rename_class(old: Text, new: Text) -> Response:
        name = folder.rename_class(old, new)
        loop.renamed(old, name)
        return reply({"name": name, "classes": folder.classes})

    @api.post("/release")
    def release() -> Response:
        loop.hold(None)
        return reply({})

    @api.post("/model")
    def save_model() -> Response:
        path = loop.save_model()
        join = subprocess.list2cmdline if os.name == "nt" else shlex.join
        command = join(["pliant", "detect", str(path), str(folder.root), "-o", "found.csv"])
        return reply({"path": str(path), "command": command, "photos": loop.full.photos})

    @api.get("/export/{format}")
    def export(format: str) -> Response:
        with folder.lock:
            name, content = export_labels(folder.root, folder.classes, format)
        return Response(content, headers={"Content-Disposition": f'attachment; filename="{name}"'})

    @api.post("/convert")
    def convert_labels(everything: Annotated[bool, Body(embed=True)]) -> Response:
        with folder.lock:
            aside = convert(folder.root, everything=everything)
            folder.read_labels()
        return reply({"originals": str(aside)})

    @api.post("/frames")
    def take_frames(index: Annotated[int, Body(embed=True)]) -> Response:
        if index not in range(len(folder.videos)):
            raise HTTPException(404, "the video is no longer in the folder")

        def report(stage: str, done: int, total: int) -> None:
            frames_done[str(index)] = min(done / max(total, 1), 1)

        try:
            return reply({"count": save_distinct_frames(folder.videos[index], report)})
        finally:
            frames_done.pop(str(index), None)
            folder.read_labels()

    @api.post("/rescan")
    def rescan() -> Response:
        folder.read_labels()
        return reply({})

    return api


def reply(content: Any, status_code: int = 200) -> Response:
    """As ASCII, so that a file name in no encoding is no error."""
    return Response(json.dumps(content), status_code, media_type="application/json")


def _pending(found: Found) -> list[dict[str, Any]]:
    rows = zip(found.boxes.round().tolist(), found.labels.tolist(), found.confidences.tolist(), strict=True)
    return [
        asdict(Box(corners, label, pending=True, confidence=round(confidence, 3)))
        for corners, label, confidence in rows
        if min(corners[2] - corners[0], corners[3] - corners[1]) >= 2
    ]
