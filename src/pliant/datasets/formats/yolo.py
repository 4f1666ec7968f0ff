"""YOLO: a text file for each image, with class names in a YAML file or in classes.txt."""

import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import starmap
from pathlib import Path
from typing import Any

from pliant.datasets.files import BadFile, OtherFile, conflict, read_lines, read_text, read_yaml
from pliant.datasets.landmarks import numbered, visible_points
from pliant.datasets.namesakes import find_listed
from pliant.datasets.proposals import PROPOSAL_LIST, listed_digests, text_digest
from pliant.datasets.records import Reading, Record, from_centre, from_points, number
from pliant.datasets.splits import is_split_word, split_in
from pliant.datasets.survey import Survey
from pliant.io.images import find_images, is_image_name

# YOLO takes an image without a label file for background. Past this share, the folder is half labelled.
MAX_MISSING = 0.1
_NAME_FILES = ("classes.txt", "_darknet.labels", "labels.txt", "names.txt")


def read_config(file: Path) -> dict[str, Any]:
    """A dataset's YAML. Its `download` key holds a script, which is never run."""
    document = read_yaml(file)
    config = (
        {str(key).lower(): value for key, value in document.items()} if isinstance(document, dict) else {}
    )
    if "names" not in config and not {"nc", "train"} <= config.keys():
        raise OtherFile(file, "has no `names`, so it does not describe a YOLO dataset")
    return config


def is_name_file(file: Path) -> bool:
    return file.name.lower() in _NAME_FILES or file.suffix.lower() == ".names"


class ClassNames:
    """The class names in each folder under `root`: of the lists and YAMLs nearest above, if they agree.

    A folder with none above it goes by all the others, or else by those just above `root`.
    """

    def __init__(self, root: Path, files: list[Path]) -> None:
        depth = 2 if {"labels", "images"} & {part.lower() for part in root.parts[-2:]} else 1
        self._names: dict[Path, dict[int, str]] = {}
        self._by_folder: dict[Path, list[Path]] = defaultdict(list)
        self._merged: dict[tuple[Path, ...], dict[int, str]] = {}
        self.configs: dict[Path, dict[str, Any]] = {}
        self.add(files)
        for folder in root.parents[:depth]:
            if not self._names:
                self.add(sorted(folder.glob("*")))
        self._all = tuple(self._names)

    def files(self, folder: Path) -> tuple[Path, ...]:
        return self._above(folder) or self._all

    def of(self, folder: Path, config: Path | None = None) -> dict[int, str]:
        """`config` is the YAML that names the folder's images, which holds wherever it lies."""
        files = (*([config] if config and config in self._names else ()), *self._above(folder))
        if files not in self._merged:
            first: dict[int, Path] = {}
            for file in files or self._all:
                for index, name in self._names[file].items():
                    if self._names[first.setdefault(index, file)][index] != name:
                        raise conflict(first[index], file, f"the name of class {index}")
            self._merged[files] = {index: self._names[file][index] for index, file in first.items()}
        return self._merged[files]

    def _above(self, folder: Path) -> tuple[Path, ...]:
        return tuple(next(filter(None, map(self._by_folder.get, (folder, *folder.parents))), ()))

    def keypoint_shape(self) -> tuple[int, int] | None:
        """The count of key points and the numbers for each, if a YAML states them."""
        for file, config in self.configs.items():
            if "kpt_shape" in config:
                if not re.fullmatch(r"[1-9]\d{0,3} [23]", " ".join(map(str, config["kpt_shape"]))):
                    raise BadFile(file, "kpt_shape must be the count of points, and 2 or 3")
                return int(config["kpt_shape"][0]), int(config["kpt_shape"][1])
        return None

    def add(self, files: list[Path]) -> None:
        self._merged.clear()
        for file in files:
            names: Any = None
            if file.suffix.lower() in (".yaml", ".yml"):
                with suppress(BadFile):
                    names = self.configs.setdefault(file, read_config(file)).get("names")
            elif is_name_file(file):
                names = read_text(file).splitlines()  # The line is the id, blank or not.
            if isinstance(names, list):
                names = dict(enumerate(names))
            pairs = names.items() if isinstance(names, dict) else ()
            own = {
                int(at): str(name).strip() for at, name in pairs if str(at).isdecimal() and str(name).strip()
            }
            if own:
                if file not in self._names:
                    self._by_folder[file.parent].append(file)
                self._names[file] = own


def read(survey: Survey, yamls: list[Path], reading: Reading, named: Path | None = None) -> None:
    """Read the label files of a folder, by its `yamls` or by the one file that the user `named`."""
    configs = {}
    damaged: list[BadFile] = []
    for file in yamls:
        try:
            configs[file] = read_config(file)
        except BadFile as error:
            if named:
                raise
            (reading.passed_over if isinstance(error, OtherFile) else damaged).append(error)
    owners, lists = _read_splits(configs, survey, reading)
    texts = {_key(file): file for file in survey.files[".txt"] if not is_name_file(file)}
    with_boxes = set(filter(_begins_with_a_box, texts.values()))
    reading.damaged += damaged
    if not (with_boxes or configs):  # Captions or notes.
        return
    images = list(dict.fromkeys([*owners, *survey.images]))
    labels = {image: text for image in images if (text := _label_file(image, texts, image in owners))}
    with_boxes.update(filter(_begins_with_a_box, {*labels.values()} - {*texts.values()}))
    if not (with_boxes or labels):
        return
    if damaged and not configs and not reading.records:  # Without it, classes and splits would be wrong.
        raise damaged[0]
    lists_of_names = [file for files in survey.files.values() for file in files if is_name_file(file)]
    names = ClassNames(survey.root, [named] if named else [*configs, *sorted(lists_of_names)])
    pairs = _pairs(labels, sorted({*texts.values()} - {*labels.values()}), with_boxes, survey, reading)
    rows = {file: _rows(file) for file, _ in pairs}
    shape = names.keypoint_shape() or _inferred_shape(list(rows.values()))
    reading.point_names.update(dict.fromkeys(numbered(shape[0] if shape else 0)))
    for config in names.configs.values():
        if flips := [int(at) for at in config.get("flip_idx", ()) if str(at).isdecimal()]:
            reading.flip_indices = flips
    folders = {file.parent for file, _ in pairs} | {file.parent for file in survey.files[".sha256"]}
    digests = listed_digests(folders)
    for file, image in pairs:
        known = names.of(file.parent, owners.get(image or file))
        record = Record(file, file.stem, sidecar=True, frame="fractions", format="yolo", image=image)
        _fill(record, rows[file], known, shape)
        record.proposed = bool(digests and record.marks) and text_digest(read_text(file)) in digests
        reading.records.append(record)
    if not all(names.files(file.parent) for file, _ in pairs):
        reading.notes.append((survey.root, "no classes.txt or YAML names the classes, so they go by number"))

    for file in () if owners else filter(lambda file: is_split_word(file.stem), texts.values()):
        if file not in with_boxes and not any("ImageSets" in part for part in file.parts):
            lists.update(dict.fromkeys(_listed(file, survey, Reading()), file))
    # Where labelling is under way, a missing file may be a model's miss, or a photo that nobody has seen.
    if not any((folder / PROPOSAL_LIST).exists() for folder in folders):
        labelled = {image or (survey.find(file.stem, file)[0] or [file])[0] for file, image in pairs}
        missing = [image for image in images if image not in labelled and (image in owners or not owners)]
        if backgrounds := _backgrounds(missing, images, lists):
            reading.records += backgrounds
            note = f"images without a label file are background, as in YOLO: {len(backgrounds)}"
            reading.notes.append((survey.root, note))


def _backgrounds(missing: list[Path], images: list[Path], lists: dict[Path, Path]) -> list[Record]:
    """Of the `images` that are `missing` a label file, those that a list names, or that are few."""
    gaps, totals = Counter(image.parent for image in missing), Counter(image.parent for image in images)
    return [
        Record(
            lists.get(image, image), image.name, image not in lists, format="yolo", image=image, implied=True
        )
        for image in missing
        if image in lists or gaps[image.parent] <= MAX_MISSING * totals[image.parent]
    ]


def split_row(line: str) -> list[str]:
    """Commas are decimal points between blanks, as some locales print them, and otherwise separators."""
    line = line.partition("#")[0]
    spaced = line.split()
    decimal = len(spaced) >= 5 and not any(value.endswith(",") for value in spaced)
    return line.replace(",", "." if decimal else " ").replace(";", " ").split()


def _read_splits(
    configs: dict[Path, dict[str, Any]], survey: Survey, reading: Reading
) -> tuple[dict[Path, Path], dict[Path, Path]]:
    """Fill `reading.listed`. Returns the YAML of each image, and the list file of those that are in one."""
    owners: dict[Path, Path] = {}
    lists: dict[Path, Path] = {}
    stated: dict[Path, dict[Path, set[str]]] = {}
    for file, config in configs.items():
        splits, whole = stated.setdefault(file, {}), True
        for split in filter(is_split_word, config):
            entries = config[split] if isinstance(config[split], list) else [config[split]]
            for entry in entries:
                if not isinstance(entry, str) or entry in ("", "null", "~"):
                    continue
                if not (place := _locate(entry, file, str(config.get("path", "")))):
                    reading.faults.append((file, f"{entry} does not exist"))
                    whole &= split_in(split) != "train"
                    continue
                images = find_images(place) if place.is_dir() else _listed(place, survey, reading)
                lists.update(dict.fromkeys(() if place.is_dir() else images, place))
                for image in images:
                    splits.setdefault(image, set()).add(split)
        for other in {owners.setdefault(image, file) for image in splits} - {file}:
            if stated[other] != splits:
                raise conflict(other, file, "the images in each split")
        reading.listed |= splits
        if splits and whole:
            reading.whole_lists[file.parent] = file
    return owners, lists


def _locate(entry: str, file: Path, path: str) -> Path | None:
    """Roboflow writes ../train/images for train/images, and many YAMLs keep another machine's folders."""
    parts = entry.replace("\\", "/").split("/")
    tails = [file.parent.joinpath(*parts[at:]) for at in range(len(parts)) if parts[at] not in ("", "..")]
    written = [file.parent / path.replace("\\", "/") / "/".join(parts), file.parent / "/".join(parts)]
    places = [*tails[:1], *written] if parts[0] == ".." else written
    places += [tail for tail in tails if tail != file.parent / "images"]
    return next((Path(os.path.normpath(place)) for place in places if os.path.exists(place)), None)  # noqa: PTH110


def _listed(file: Path, survey: Survey, reading: Reading) -> list[Path]:
    images, lines = [], [file.name] if is_image_name(file.name) else read_lines(file)
    for line, found in zip(lines, find_listed(lines, file, survey), strict=True):
        if len(found) == 1:
            images += found
        else:
            reading.faults.append((file, f"the image {line} is missing"))
    return images


def _key(file: Path) -> str:
    return str(file).rpartition(".")[0].lower()


def _label_file(image: Path, texts: dict[str, Path], anywhere: bool) -> Path | None:
    """With the last `images` turned into `labels`, or beside the image; `anywhere`: outside `texts` too."""
    folders, places = [part.lower() for part in image.parts[:-1]], [image]
    if "images" in folders:
        last = len(folders) - 1 - folders[::-1].index("images")
        places.insert(0, Path(*image.parts[:last], "labels", *image.parts[last + 1 :]))
    for place in places:
        if file := texts.get(str(place).lower()) or texts.get(_key(place)):
            return file
        if anywhere and place.with_suffix(".txt").is_file():
            return place.with_suffix(".txt")
    return None


def _pairs(
    labels: dict[Path, Path], rest: list[Path], with_boxes: set[Path], survey: Survey, reading: Reading
) -> list[tuple[Path, Path | None]]:
    """Each label file with its image, or None if that is yet to be found.

    Files in folders of other names count only if none lies where YOLO looks: they may be predictions.
    """
    shared, unused = Counter(labels.values()), {}
    pairs = {file: image if shared[file] == 1 else None for image, file in labels.items()}
    homes = {file.parent for file in pairs if file in with_boxes}
    proposing = {file.parent for file in survey.files[".sha256"] if file.name == PROPOSAL_LIST}
    for file in rest:
        found = survey.find(file.stem, file)[0]
        if file.parent not in homes and (file.parent in proposing or homes <= proposing):
            if file in with_boxes or (found and not _rows(file)):
                pairs[file] = None
        elif file in with_boxes and found and file.parent not in homes:
            unused[file.parent] = file, f"not used, nor others in its folder: the labels are in {min(homes)}"
        elif file in with_boxes:
            reading.faults.append((file, f"skipped: the image {file.stem} is missing"))
    reading.faults += unused.values()
    return list(pairs.items())


def _rows(file: Path) -> list[list[str]] | BadFile:
    try:
        return list(map(split_row, read_text(file).rstrip().splitlines()))
    except BadFile as error:
        return error


def _begins_with_a_box(file: Path) -> bool:
    with suppress(OSError, ValueError), file.open(encoding="utf-8-sig") as text:
        rows = map(split_row, text.read(500).splitlines())
        return bool(list(map(float, next((row[:5] for row in rows if len(row) > 4), ()))))
    return False


def _inferred_shape(files: list[Any]) -> tuple[int, int] | None:
    """Without a YAML, key points are told from polygons by their visibilities, or by lying in their box."""
    with suppress(ValueError):
        rows = [
            [*map(float, row[1:])] for own in files if isinstance(own, list) for row in own if len(row) > 6
        ]
        lengths = {len(row) - 4 for row in rows}
        for step in (3, 2):
            if not rows or any(length % step for length in lengths):
                continue
            points = ((row, *row[at : at + 2]) for row in rows for at in range(4, len(row), step))
            has_visibilities = step == 3 and all({*row[6::3]} <= {0, 1, 2} for row in rows)
            are_inside = len(lengths) == 1 and max(lengths) > 2 and all(starmap(_in_box, points))
            is_polygon = all(_in_box(row, *row[2:4]) for row in rows)  # Its second corner is near its first.
            if has_visibilities or (are_inside and not is_polygon):
                return max(lengths) // step, step
    return None


def _in_box(row: list[float], x: float, y: float) -> bool:
    """Whether a point is hidden, or in the row's box with a small margin."""
    return x == y == 0 or (abs(x - row[0]) <= 0.6 * row[2] and abs(y - row[1]) <= 0.6 * row[3])


def _fill(
    record: Record, rows: list[list[str]] | BadFile, names: dict[int, str], shape: tuple[int, int] | None
) -> None:
    if isinstance(rows, BadFile):
        return record.drop(rows.cause)
    confidences = []
    for index, row in filter(lambda pair: pair[1], enumerate(rows, 1)):
        with record.entry(f"line {index}"):
            confidences.append(add_row(record, row, names, shape))
    record.scored = bool(confidences) and all(confidences)


def add_row(record: Record, row: list[str], names: dict[int, str], shape: tuple[int, int] | None) -> bool:
    """Add the object of one row, and say whether a confidence follows it. A track's id may, too."""
    values, label = list(map(number, row[1:])), _label(row[0], names)
    if len(values) < 4:
        raise ValueError("expected a class, centre x, centre y, width and height")
    count = min(shape[0], (len(values) - 4) // shape[1]) if shape else 0
    has_both = len(values) % 2 == 0 and len(values) > 4 and row[-1].isdigit() and values[-1] > 1
    has_both |= len(values) == 6 and row[-1] == "1" and 0 < values[-2] < 1
    end = 4 + count * shape[1] if shape else len(values) // 2 * 2 - 2 * has_both
    if max(values[: 4 if shape else end]) > 1.5:
        raise ValueError("YOLO coordinates are fractions of the image, 0 to 1")
    if end > 4 and not shape:
        record.add(from_points(values[:end]), label, outline=[values[:end]])
    else:
        points = visible_points(values[4:end], numbered(count), shape[1]) if shape else None
        record.add(from_centre(values[:4]), label, points=points)
    return any(0 < value < 1 for value in values[end : end + 1])


def _label(text: str, names: dict[int, str]) -> str:
    if not text.isdigit() and text in names.values():
        return text
    index = number(text)
    if index < 0 or not index.is_integer():
        raise ValueError(f"{text} is not a class number")
    if names and index not in names:
        raise ValueError(f"class {text} is not among the {len(names)} class names")
    return names.get(int(index), str(int(index)))
