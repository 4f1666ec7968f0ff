"""YOLO: a text file for each image, with class names in a YAML file or in classes.txt."""

import os
from collections import Counter
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

from pliant.datasets.files import BadFile, OtherFile, read_lines, read_text, read_yaml
from pliant.datasets.proposals import listed_digests, text_digest
from pliant.datasets.records import Corners, Reading, Record, from_centre, from_points, number
from pliant.datasets.splits import split_in
from pliant.datasets.survey import Survey, surroundings
from pliant.io.images import find_images

# YOLO takes an image without a label file for background. Past this share, the folder is half labelled.
MOST_MISSING = 0.1
_NAME_FILES = ("classes.txt", "classes.names", "obj.names", "_darknet.labels", "labels.txt", "names.txt")


def read_config(file: Path) -> dict[str, Any]:
    """A dataset's YAML. Its `download` key holds a script, which is never run."""
    document = read_yaml(file)
    config = {key.lower(): value for key, value in document.items()} if isinstance(document, dict) else {}
    if "names" not in config and not {"nc", "train"} <= config.keys():
        raise OtherFile(file, "has no `names`, so it does not describe a YOLO dataset")
    return config


def is_name_file(file: Path) -> bool:
    return file.name.lower() in _NAME_FILES or file.suffix.lower() == ".names"


def read_yolo(survey: Survey, configs: dict[Path, dict[str, Any]], reading: Reading, *, named: bool) -> None:
    """Read the label files of a folder; if the user `named` a config, only those of its splits."""
    splits: dict[Path, set[str]] = {}
    for file, config in configs.items():
        for split in filter(split_in, config):
            for image in _images_of(config[split], file, config, survey, reading):
                splits.setdefault(image, set()).add(split)
    texts = {_key(file): file for file in survey.files[".txt"] if not is_name_file(file)}
    if not texts and not splits:
        return
    images = list(splits) if named and splits else list(dict.fromkeys([*splits, *survey.images]))
    labels = {image: text for image in images if (text := _label_file(image, texts, image in splits))}
    orphans = [] if named and splits else _pair_the_rest(labels, texts, survey)

    names = _Names(survey, configs)
    pairs: list[tuple[Path | None, Path]] = [*labels.items(), *((None, file) for file in orphans)]
    records = [_read_labels(text, image, names) for image, text in pairs]
    if not configs and not any(record.marks or _begins_with_a_box(record.source) for record in records):
        return  # Captions or notes.
    if digests := listed_digests({record.source.parent for record in records}):
        for record in records:
            record.proposed = bool(record.marks) and text_digest(read_text(record.source)) in digests
    if names.unnamed:
        reading.notes.append(f"{survey.root}: no classes.txt or YAML names the classes, so they go by number")

    totals = Counter(image.parent for image in images)
    missing = [image for image in images if image not in labels]
    gaps = Counter(image.parent for image in missing)
    empty = [image for image in missing if gaps[image.parent] <= MOST_MISSING * totals[image.parent]]
    empty = [] if digests else empty
    if empty:
        reading.notes.append(f"Images without a label file are background, as usual in YOLO: {len(empty)}")
    records += [Record(image, image.name, sidecar=True, image=image) for image in empty]
    for record in records:
        record.splits.update(splits.get(record.image or record.source, ()))
    reading.records += records


def _images_of(
    entry: Any, file: Path, config: dict[str, Any], survey: Survey, reading: Reading
) -> list[Path]:
    """The images of one split: a folder, a file that lists them, or a list of these."""
    if isinstance(entry, list):
        return [image for one in entry for image in _images_of(one, file, config, survey, reading)]
    if not isinstance(entry, str) or entry in ("", "null", "~"):
        return []
    parts = entry.replace("\\", "/").split("/")
    base = file.parent / str(config.get("path", "")).replace("\\", "/")
    # Roboflow writes ../train/images for train/images, and many configs keep another machine's folders.
    tails = [
        file.parent.joinpath(*parts[start:]) for start in range(len(parts)) if parts[start] not in ("", "..")
    ]
    written = [base / "/".join(parts), file.parent / "/".join(parts)]
    places = [*tails[:1], *written] if parts[0] == ".." else written
    places += [tail for tail in tails if tail.name != "images" or tail.parent != file.parent]
    place = next((Path(os.path.normpath(one)) for one in places if os.path.exists(one)), None)  # noqa: PTH110
    if place is None:
        reading.faults.append((file, f"{entry} does not exist"))
        return []
    if place.is_dir():
        return find_images(place)
    images = []
    for line in read_lines(place):
        found, _ = survey.find(line, place)
        if len(found) == 1:
            images += found
        else:
            reading.faults.append((place, f"the image {line} is missing"))
    return images


def _key(file: Path) -> str:
    return str(file).rpartition(".")[0].lower()


def _label_file(image: Path, texts: dict[str, Path], anywhere: bool) -> Path | None:
    """With the last `images` turned into `labels`, or beside the image; `anywhere`: outside `texts` too."""
    folders = [part.lower() for part in image.parts[:-1]]
    places = [image]
    if "images" in folders:
        last = len(folders) - 1 - folders[::-1].index("images")
        places.insert(0, Path(*image.parts[:last], "labels", *image.parts[last + 1 :]))
    for place in places:
        if _key(place) in texts:
            return texts[_key(place)]
        if anywhere and place.with_suffix(".txt").is_file():
            return place.with_suffix(".txt")
    return None


def _pair_the_rest(labels: dict[Path, Path], texts: dict[str, Path], survey: Survey) -> list[Path]:
    """Match label files in folders of other names. Returns those whose image is missing."""
    paired = set(labels.values())
    rest = []
    for file in texts.values():
        if file not in paired:
            found, _ = survey.find(file.stem, file)
            if len(found) == 1 and found[0] not in labels:
                labels[found[0]] = file
            elif _begins_with_a_box(file):
                rest.append(file)
    return rest


def _begins_with_a_box(file: Path) -> bool:
    try:
        with file.open(encoding="utf-8-sig") as text:
            return len([float(value) for value in text.readline(1000).split()[:5]]) == 5
    except (OSError, ValueError):
        return False


class _Names:
    """The class names that apply in each folder: those of the nearest config or name file."""

    def __init__(self, survey: Survey, configs: dict[Path, dict[str, Any]]) -> None:
        self.configs = dict(configs)
        self.files = [*configs, *filter(is_name_file, chain.from_iterable(survey.files.values()))]
        if not self.files:  # The user named one split, or the folder of labels.
            self._look_in(survey.root.parent)
            self._look_in(surroundings(survey.root))
        self.keypoints = any("kpt_shape" in config for config in self.configs.values())
        self.unnamed = False
        self._known: dict[Path, dict[str, str]] = {}

    def near(self, folder: Path) -> dict[str, str]:
        if folder not in self._known:
            files = sorted(self.files, key=lambda file: -len(os.path.commonpath([file.parent, folder])))
            self._known[folder] = next(filter(None, map(self._read, files)), {})
            self.unnamed |= not self._known[folder]
        return self._known[folder]

    def _look_in(self, folder: Path) -> None:
        for file in sorted(folder.glob("*.y*ml")):
            with suppress(BadFile):
                self.configs[file] = read_config(file)
                self.files.append(file)
        self.files += [folder / name for name in _NAME_FILES if (folder / name).is_file()]

    def _read(self, file: Path) -> dict[str, str]:
        names = self.configs[file].get("names") if file in self.configs else read_lines(file)
        if isinstance(names, list):
            return {str(index): name for index, name in enumerate(names)}
        return names if isinstance(names, dict) else {}


def _read_labels(file: Path, image: Path | None, names: _Names) -> Record:
    record = Record(file, file.stem, sidecar=True, frame="fractions", image=image)
    try:
        lines = read_text(file).splitlines()
    except BadFile as error:
        record.drop(error.cause)
        return record
    for index, line in enumerate(lines, 1):
        line = line.partition("#")[0]
        # Commas are decimal points between blanks, as some locales print them, and otherwise separators.
        spaced = line.split()
        decimal = len(spaced) >= 5 and not any(value.endswith(",") for value in spaced)
        values = line.replace(",", "." if decimal else " ").replace(";", " ").split()
        if values:
            known = names.near(file.parent)
            with record.entry(f"line {index}"):
                record.add(_box(values[1:5] if names.keypoints else values[1:]), _label(values[0], known))
    return record


def _box(values: list[str]) -> Corners:
    if len(values) < 4:
        raise ValueError("expected a class, centre x, centre y, width and height")
    if max(map(number, values)) > 1.5:
        raise ValueError("YOLO coordinates are fractions of the image, 0 to 1")
    if len(values) <= 5:  # The fifth is a confidence.
        return from_centre(values[:4])
    return from_points(values[0:-1:2], values[1::2])


def _label(text: str, names: dict[str, str]) -> str:
    if text in names.values() and not text.isdigit():
        return text
    index = number(text)
    if index < 0 or not index.is_integer():
        raise ValueError(f"{text} is not a class number")
    if names and str(int(index)) not in names:
        raise ValueError(f"class {text} is not among the {len(names)} class names")
    return names.get(str(int(index)), str(int(index)))
