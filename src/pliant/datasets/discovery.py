"""Find the annotations that a path stands for."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pliant.datasets.formats import FORMATS, coco, crops, read_file, read_folder
from pliant.datasets.matching import Matches
from pliant.datasets.records import Reading
from pliant.datasets.splits import is_split_word
from pliant.datasets.survey import IMAGE_FOLDERS, LABEL_FOLDERS, Survey, stem_key, walk_nearby
from pliant.errors import DatasetError
from pliant.io.images import is_image_name, walk_files

log = logging.getLogger("pliant")

CSV_EXAMPLE = """Any labels can be given as a CSV beside the images, in pixels (c.jpg has no objects):
  filename,label,xmin,ymin,xmax,ymax
  a.jpg,cat,20,10,60,50
  a.jpg,dog,120,40,180,90
  day2/b.jpg,cat,35,22,98,71
  c.jpg,,,,,"""


def discover(given: Path, format: str | None = None, images: Path | None = None) -> Matches:
    """Read what was named, looking next door if it holds only the labels or only the images."""
    if given.is_dir():
        survey = Survey(given, walk_files(given), images)
        reading = read_folder(survey, format)
    else:
        survey = Survey(given.parent, walk_nearby(given.parent), images)
        reading = read_file(given, survey, format)
    matches = Matches(reading, survey)
    if images or matches.claims or reading.mask_files or given.name.lower() in crops.CROP_FOLDERS:
        return matches
    if reading.records:
        return Matches(reading, _survey_next_door(survey.root))
    if given.is_dir() and survey.images and not reading.damaged:
        return labels_next_door(given, format, bool(reading.passed_over)) or matches
    return matches


def without_labels(given: Path, matches: Matches, backgrounds: set[Path], format: str | None) -> Matches:
    """What is left to read where there are no labels: a list of COCO's ids, or crops."""
    survey, reading = matches.survey, matches.reading
    if lists := [error.file for error in reading.passed_over if error.cause == coco.ONLY_IDS]:
        return Matches(read_file(lists[0], survey, format), survey)
    # Photos with labels in an unknown format must not pass for crops.
    unknown = [f"{error}" for error in reading.passed_over] or [
        f"{file}: not YOLO" for file in survey.files[".txt"] if _is_about_images(file, survey)
    ]
    plain = format is None and (not unknown or given.name.lower() in crops.CROP_FOLDERS)
    if given.is_dir() and (plain or format == "crops") and (records := crops.read(survey, backgrounds)):
        log.info("%s has no annotations: each image is read as the crop of one object", given)
        return Matches(Reading(records=records), survey)
    if not given.is_dir():
        raise DatasetError(f"{given}: annotates no images")
    message = f"{given}: found {len(survey.images)} images and no annotations"
    message += f" in {FORMATS[format]}" if format else ""
    message += f" ({unknown[0]})" if unknown else ""
    if survey.images and (plain or format == "crops"):
        message += "; if each image is the crop of one object, add --backgrounds DIR"
    raise DatasetError(f"{message}\n{CSV_EXAMPLE}")


def labels_of(images: Path, labels: Path, names: Sequence[str] = ()) -> dict[Path, dict[Path, bool]]:
    """By image, whether each of its label files (in `images`, next door or in `labels`) is proposed.

    Given the `names` below `images` that matter, the labels in folders of other photos are not read.
    """
    walk = list(walk_files(images))
    homes = {images / home for name in names for home in Path(name).parents}
    others = set()
    for place, held in walk if homes else ():
        if place not in homes and "mask" not in place.name.lower() and any(map(is_image_name, held)):
            others.add(next(top for top in (place, *place.parents) if top.parent in homes))
    own = [(place, files) for place, files in walk if others.isdisjoint((place, *place.parents))]
    surveys = [Survey(images, own, images)]
    if labels != images:
        surveys.append(Survey(labels, walk_files(labels), images))
    files: dict[Path, dict[Path, bool]] = defaultdict(dict)
    for matches in filter(None, [*(Matches(read_folder(s), s) for s in surveys), labels_next_door(images)]):
        for image, masks in matches.reading.mask_files.items():
            files[image][masks[0]] = False
        for image, claims in matches.claims.items():
            files[image] |= {
                own.source: own.proposed for _, own in claims if own.source != image and not own.scored
            }
    return files


def labels_next_door(folder: Path, format: str | None = None, only_usual: bool = False) -> Matches | None:
    """The labels of the images in `folder` that lie above it, in usual places, or in files of their names."""
    survey = _survey_next_door(folder)
    stems = {stem_key(image.name) for image in survey.images if image.is_relative_to(folder)}
    homes = {file.parent for files in survey.files.values() for file in files if stem_key(file.stem) in stems}
    homes = {survey.root, *(() if only_usual else homes)}
    usual, depth = {*LABEL_FOLDERS, "data", "imagesets"}, len(survey.root.parts)
    for files in survey.files.values():
        files[:] = [file for file in files if file.parent in homes or file.parts[depth].lower() in usual]
    try:
        matches = Matches(read_folder(survey, format), survey)
    except DatasetError:  # Somebody else's files.
        return None
    masks = matches.reading.mask_files
    matches.reading.mask_files = {image: own for image, own in masks.items() if image.is_relative_to(folder)}
    matches.claims = {image: own for image, own in matches.claims.items() if image.is_relative_to(folder)}
    homes = {record.source.parent for own in matches.claims.values() for _, record in own}
    matches.lost = [lost for lost in matches.lost if lost[0].source.parent in homes]
    matches.reading.damaged = [error for error in matches.reading.damaged if error.file.parent in homes]
    return matches if homes or matches.reading.mask_files else None


def _survey_next_door(folder: Path) -> Survey:
    """A folder of only images or only labels, and those neighbours that are not datasets themselves."""
    is_inner = folder.parent.name.lower() in IMAGE_FOLDERS + LABEL_FOLDERS  # Such as images/train.
    top = folder.parent.parent if is_inner else folder.parent
    branches = defaultdict(list)
    walk = list(walk_nearby(folder))
    for place, names in walk_nearby(top, 3):
        if not place.is_relative_to(folder):
            branches["".join(place.relative_to(top).parts[:1])].append((place, names))
    for branch, entries in branches.items():
        files = [name.lower() for _, names in entries for name in names]
        has_labels = any(name.endswith((".xml", ".json", ".csv", ".txt", ".yaml")) for name in files)
        is_dataset = branch and has_labels and any(map(is_image_name, files))
        if not is_dataset or branch.lower() in IMAGE_FOLDERS or is_split_word(branch):
            walk += entries
    return Survey(top, walk)


def _is_about_images(file: Path, survey: Survey) -> bool:
    with suppress(OSError), file.open("rb") as text:
        if re.search(rb"(?i)\.(jpe?g|png|ppm|bmp|tiff?)\W+\d", text.read(2000)):
            return True
    return bool(survey.find(file.stem, file)[0])
