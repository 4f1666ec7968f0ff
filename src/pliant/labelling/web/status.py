"""What the page asks for twice a second: all that it shows but the open photo."""

from collections import Counter
from typing import Any

from pliant.labelling.frames import frames_folder
from pliant.labelling.loop import Loop
from pliant.labelling.photo import FolderPhoto
from pliant.labelling.training import Training

MAX_PROBLEMS, MAX_DOUBTS, UPCOMING = 50, 30, 12


def status(loop: Loop, listing: int, since: int) -> dict[str, Any]:
    """`photos` is whole if the page's `listing` is old, and else holds those that changed `since`."""
    folder = loop.folder
    head = {"listing": folder.listing, "revision": folder.revision, "ready": folder.ready.is_set()}
    photos = list(folder.photos.values())
    changed = [photo for photo in photos if listing != head["listing"] or photo.revision > since]
    doubted = {doubt.photo for doubt in loop.doubts[:MAX_DOUBTS]}
    ids = {photo.path: photo.id for photo in photos if doubted and photo.path in doubted}
    return head | {
        "folder": str(folder.root),
        "photos": list(map(row, changed)),
        "classes": folder.classes,
        "failure": folder.failure,
        "foreign": [file.name for file in folder.foreign[:MAX_PROBLEMS]],
        "foreignCount": len(folder.foreign),
        "problems": folder.problems[:MAX_PROBLEMS],
        "videos": [
            {"name": video.relative_to(folder.root).as_posix(), "taken": frames_folder(video).exists()}
            for video in folder.videos
        ],
        "upcoming": [photo.id for photo in loop.upcoming(UPCOMING)],
        "proposed": {
            photo.id: Counter(offer.found.above(offer.threshold).labels.tolist())
            for photo, offer in loop.proposed.copy().items()
        },
        "generation": loop.generation,
        "started": loop.started.is_set(),
        "notice": loop.notice,
        "quick": _training(loop.quick),
        "full": _training(loop.full) | {"exists": loop.has_model},
        "estimates": loop.estimates,
        "doubts": [
            doubt._asdict() | {"photo": ids[doubt.photo]}
            for doubt in loop.doubts[:MAX_DOUBTS]
            if doubt.photo in ids
        ],
    }


def row(photo: FolderPhoto) -> dict[str, Any]:
    state = (
        "unreadable"
        if photo.fault
        else "empty"
        if photo.state == "reviewed" and not photo.counts
        else photo.state
    )
    return {
        "id": photo.id,
        "name": photo.name,
        "state": state,
        "counts": photo.counts,
        "revision": photo.revision,
    }


def _training(training: Training) -> dict[str, Any]:
    return {name: getattr(training, name) for name in ("photos", "running", "error", "current")}
