"""COCO JSON. Masks, points, ids and unknown keys stay."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pliant.datasets.files import BadFile, read_json
from pliant.datasets.formats import coco
from pliant.datasets.formats.coco import id_key
from pliant.datasets.proposals import coco_digest
from pliant.datasets.records import Reading, clean_label, flag, stated_size
from pliant.io.writing import atomic
from pliant.labelling.files.base import Box, Editor, Size, means_ignored

Item = dict[str, Any]


class CocoFile:
    """One file for many photos, parsed again only when it has changed on disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp: object = None
        self.document: Item = {}
        self.images: dict[str, Item] = {}
        self.annotations: dict[str, list[Item]] = {}
        self.names: dict[str, str] = {}
        self._texts: dict[int, tuple[Any, str]] = {}

    def refresh(self) -> None:
        if self._stamp != (stamp := self._current_stamp()):
            document = read_json(self.path)
            if not (isinstance(document, dict) and {"images", "annotations"} <= document.keys()):
                raise BadFile(self.path, "is no longer a COCO file")
            self.document, self._stamp, self._texts = document, stamp, {}
            self._index()

    @contextmanager
    def changing(self) -> Iterator[Item]:
        """Yield the document, and then write it. Replace its items; never change one."""
        self.refresh()
        self._stamp = None  # if the write fails, what is on disk counts
        yield self.document
        with atomic(self.path) as draft:
            draft.write_bytes(self._text().encode())
        self._stamp = self._current_stamp()
        self._index()

    def is_proposed(self, image: Item) -> bool:
        return "proposed" in image and image["proposed"] == coco_digest(self.annotations[id_key(image["id"])])

    def classes(self) -> list[str]:
        """Without the parent category that Roboflow adds."""
        self.refresh()
        categories = self.document.get("categories") or ()
        parents = [
            item.get("supercategory") for item in categories if item.get("supercategory") != item["name"]
        ]
        return [clean_label(item["name"]) for item in categories if item["name"] not in parents]

    def ids_of(self, label: str) -> set[str]:
        return {key for key, name in self.names.items() if name == label} if self.names else {label}

    def category_id(self, label: str) -> Any:
        """The id that this class goes by. A new category is written with the next change."""
        categories = self.document.get("categories") or []
        own = [item["id"] for item in categories if clean_label(item["name"]) == label]
        if len(own) == 1:
            return own[0]
        used = self._used_ids()
        if own:  # Roboflow adds an unused parent category, often with the name of a real one.
            return max(own, key=lambda number: id_key(number) in used)
        categories = categories or [{"id": int(key), "name": key} for key in sorted(used) if key.isdecimal()]
        if not any(item["name"] == label for item in categories):
            categories.append({"id": _next_id(categories), "name": label})
        self.document["categories"] = categories
        return self.category_id(label)

    def rename(self, old: str, new: str) -> None:
        with self.changing() as document:
            self.category_id(old)  # a file without categories gets them
            keys = self.ids_of(old)
            if new in self.names.values():
                change = {"category_id": self.category_id(new)}
                proposed = {key for key, image in self.images.items() if self.is_proposed(image)}
                document["annotations"] = [
                    item | change
                    if isinstance(item, dict) and id_key(item.get("category_id")) in keys
                    else item
                    for item in document["annotations"]
                ]
                self._index()
                document["images"] = [
                    item | {"proposed": coco_digest(self.annotations[key])}
                    if (key := id_key(item["id"])) in proposed
                    else item
                    for item in document["images"]
                ]
            else:
                document["categories"] = [
                    item | {"name": new} if id_key(item["id"]) in keys else item
                    for item in document["categories"]
                ]

    def _used_ids(self) -> set[str]:
        return {id_key(item.get("category_id")) for items in self.annotations.values() for item in items}

    def _index(self) -> None:
        self.images = {id_key(item["id"]): item for item in self.document["images"]}
        categories = self.document.get("categories") or ()
        self.names = {id_key(item["id"]): clean_label(item["name"]) for item in categories}
        self.annotations = defaultdict(list)
        for item in self.document["annotations"]:
            if isinstance(item, dict):
                self.annotations[id_key(item.get("image_id"))].append(item)

    def _text(self) -> str:
        """An item a line. Items are encoded once, so that a large file is quick to write again."""
        known, self._texts = self._texts, {}

        def encoded(item: Any) -> str:
            self._texts[id(item)] = known.get(id(item)) or (item, json.dumps(item))
            return self._texts[id(item)][1]

        def member(name: str, value: Any) -> str:
            many = isinstance(value, list) and value
            text = "[\n  " + ",\n  ".join(map(encoded, value)) + "\n ]" if many else json.dumps(value)
            return f" {json.dumps(name)}: {text}"

        return "{\n" + ",\n".join(member(*pair) for pair in self.document.items()) + "\n}\n"

    def _current_stamp(self) -> object:
        facts = self.path.stat()
        return facts.st_mtime_ns, facts.st_size, facts.st_ino


class CocoEditor(Editor):
    """`name` is what the file calls the photo, or will; `image_id` is None until it lists it."""

    format = "coco"

    def __init__(self, shared: CocoFile, photo: Path, name: str, image_id: int | str | None) -> None:
        super().__init__(shared.path, photo)
        self.shared, self.name, self._key = shared, name, id_key(image_id)

    def beside(self, photo: Path) -> "CocoEditor":
        """The editor of a photo that the file does not list yet, named as this one is."""
        parts = Path(self.name.replace("\\", "/")).parts
        is_tail = self.photo.parts[-len(parts) :] == parts and len(parts) <= len(self.photo.parents)
        base = self.photo.parents[len(parts) - 1] if is_tail else self.file.parent
        base = base if photo.is_relative_to(base) else self.file.parent
        return CocoEditor(self.shared, photo, Path(os.path.relpath(photo, base)).as_posix(), None)

    def load(self) -> tuple[list[str], bool] | None:
        image = self._image()
        if image is None:
            return None
        return list(map(json.dumps, self.shared.annotations[self._key])), self.shared.is_proposed(image)

    def parse(self, entry: str) -> Box:
        item, categories = json.loads(entry) | {"image_id": 0}, self.shared.document.get("categories")
        document = {"images": [{"id": 0}], "annotations": [item], "categories": categories}
        return Box.read(next(coco.read(self.file, document, Reading(named=True))), entry)

    def patch(self, old: Box | None, new: Box) -> str:
        self.shared.refresh()
        item: Item = json.loads(old.entry) if old else {"id": None, "image_id": None, "iscrowd": 0}
        if not old or new.label != old.label:
            item["category_id"] = self.shared.category_id(new.label)
        if not old or new.corners != old.corners:
            x1, y1, x2, y2 = new.corners
            item["bbox"] = [_short(value) for value in (x1, y1, x2 - x1, y2 - y1)]
            if not item.get("segmentation"):  # else it is the mask's
                item["area"] = _short((x2 - x1) * (y2 - y1))
                if isinstance(item.get("attributes"), dict) and item["attributes"].get("rotation"):
                    item["attributes"]["rotation"] = 0  # what was moved is the upright box around it
        if new.ignore and not (old and old.ignore):
            item["ignore"] = 1
        elif not new.ignore:
            for holder, name in _flags(item):
                holder[name] = 0 if flag(holder[name]) else holder[name]
        return json.dumps(item)

    def store(self, entries: list[str], proposed: bool, size: Size | None) -> None:
        with self.shared.changing() as document:
            listed = self.shared.images.get(self._key)
            image = listed or {
                "id": _next_id([*document["images"], *self._orphans()]),
                "file_name": self.name,
            }
            if size and size != stated_size(image.get("width"), image.get("height")):
                image = image | {"width": size[0], "height": size[1]}
            start, others = self._others()
            taken = {item.get("id") for item in others if isinstance(item, dict)}
            items = list(map(json.loads, entries))
            free = _next_id([*document["annotations"], *items])
            for item in items:
                # An id that was deleted may have gone to another annotation before the deletion was undone.
                if item.get("id", free) is None or (item.get("id") in taken and not self._holds(item)):
                    item["id"], free = free, free + 1
                if id_key(item.get("image_id")) != id_key(image["id"]):
                    item["image_id"] = image["id"]
            document["annotations"] = [*others[:start], *items, *others[start:]]
            image = {key: value for key, value in image.items() if key != "proposed"}
            image |= {"proposed": coco_digest(items)} if proposed else {}
            images = [image if item is listed else item for item in document["images"]]
            document["images"] = images if listed else [*images, image]
        self._key = id_key(image["id"])

    def remove(self) -> None:
        if image := self._image():
            with self.shared.changing() as document:
                document["images"] = [item for item in document["images"] if item is not image]
                document["annotations"] = self._others()[1]

    def rename(self, old: str, new: str) -> None:
        """The first photo's call changes the whole file."""
        own = self.shared.annotations[self._key] if self._image() else []
        if self.shared.ids_of(old).intersection(id_key(item.get("category_id")) for item in own):
            self.shared.rename(old, new)

    def stated_size(self) -> tuple[float, float] | None:
        image = self._image() or {}
        return stated_size(image.get("width"), image.get("height"))

    def _image(self) -> Item | None:
        """Another tool may have numbered the images anew, so the name decides."""
        self.shared.refresh()
        image = self.shared.images.get(self._key)
        if image is None or image.get("file_name", self.name) != self.name:
            named = (key for key, item in self.shared.images.items() if item.get("file_name") == self.name)
            self._key = next(named, "")
        return self.shared.images.get(self._key)

    def _others(self) -> tuple[int, list[Any]]:
        """Where this photo's annotations begin, and all the rest."""
        own, items = (
            set(map(id, self.shared.annotations.get(self._key, ()))),
            self.shared.document["annotations"],
        )
        start = next((at for at, item in enumerate(items) if id(item) in own), len(items))
        return start, [item for item in items if id(item) not in own]

    def _holds(self, item: Item) -> bool:
        return any(other.get("id") == item["id"] for other in self.shared.annotations.get(self._key, ()))

    def _orphans(self) -> list[Item]:
        """Annotations of images that the file does not list must not pass to a new one."""
        return [{"id": key} for key, items in self.shared.annotations.items() if items]


def _flags(item: Item) -> list[tuple[Item, str]]:
    holders = [holder for holder in (item, item.get("attributes")) if isinstance(holder, dict)]
    return [(holder, name) for holder in holders for name in holder if means_ignored(name)]


def _next_id(items: Iterable[Any]) -> int:
    keys = (id_key(item.get("id")) for item in items if isinstance(item, dict))
    return max((int(key) for key in keys if key.isdecimal()), default=0) + 1


def _short(value: float) -> float:
    return round(value) if round(value, 2).is_integer() else round(value, 2)
