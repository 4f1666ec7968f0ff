"""One module for each format. A file is recognised by its content, and handed to its module's `read`."""

import csv
from pathlib import Path
from types import ModuleType
from typing import Any

from pliant.datasets.files import BadFile, OtherFile, parse_xml, read_bytes, read_json, read_text
from pliant.datasets.formats import (
    coco,
    createml,
    cvat,
    edge_impulse,
    huggingface,
    imglab,
    label_studio,
    labelme,
    mask_images,
    table,
    via,
    voc,
    yolo,
)
from pliant.datasets.records import MALFORMED, Reading, cause_of
from pliant.datasets.survey import Survey

# Of copies that agree, the earlier format is read: it keeps more of the flags.
FORMATS = {
    "voc": "VOC XML",
    "coco": "COCO JSON",
    "cvat": "CVAT XML",
    "imglab": "imglab XML",
    "labelme": "LabelMe JSON",
    "via": "VIA",
    "labelstudio": "Label Studio JSON",
    "createml": "CreateML JSON",
    "huggingface": "Hugging Face image folder",
    "edgeimpulse": "Edge Impulse",
    "yolo": "YOLO",
    "csv": "CSV",
    "masks": "mask images",
    "crops": "crops",
}
_XML = {"annotation": voc, "annotations": cvat, "dataset": imglab}
_JSON = (coco, labelme, via, label_studio, createml, huggingface, edge_impulse)
_JSON_SUFFIXES = (".json", ".jsonl", ".labels")
_UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".arrow", ".tfrecord", ".record", ".ndjson")


def read_folder(survey: Survey, format: str | None = None) -> Reading:
    reading = Reading()
    for suffix in (".xml", *_JSON_SUFFIXES, ".csv", ".tsv", *_UNREAD_SUFFIXES):
        for file in survey.files[suffix]:
            try:
                _read(file, reading, format)
            except BadFile as error:
                (reading.passed_over if isinstance(error, OtherFile) else reading.damaged).append(error)
    if format in (None, "yolo"):
        yolo.read(survey, survey.files[".yaml"] + survey.files[".yml"], reading)
    mask_images.find(survey, reading, wanted=format in (None, "masks"))
    return reading


def read_file(file: Path, survey: Survey, format: str | None = None) -> Reading:
    """Read the one file that the user named; `survey` is of its folder."""
    reading, is_config = Reading(named=True), file.suffix.lower() in (".yaml", ".yml")
    if is_config or yolo.is_name_file(file):
        yolo.read(survey, [file] if is_config else [], reading, file)
    else:
        _read(file, reading, format)
    return reading


def _read(file: Path, reading: Reading, format: str | None) -> None:
    module, document = _recognise(file)
    if format not in (None, module.FORMAT):
        raise OtherFile(file, f"is not {FORMATS[format]}")
    try:
        records = list(module.read(file, document, reading))
    except (*MALFORMED, csv.Error) as error:
        raise BadFile(file, f"malformed {FORMATS[module.FORMAT]}: {cause_of(error)}") from error
    for record in records:
        record.format = module.FORMAT
    reading.records += records


def _recognise(file: Path) -> tuple[ModuleType, Any]:
    suffix = file.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        text = read_text(file)
        return via if via.is_table(text) else table, text
    if suffix == ".xml":
        root = parse_xml(file, imglab.escaped(read_bytes(file)))
        if root.tag not in _XML:
            raise OtherFile(file, f"not VOC, CVAT or imglab XML: its root element is <{root.tag}>")
        return _XML[root.tag], root
    if suffix not in _JSON_SUFFIXES:
        raise OtherFile(file, "not an annotation file: give a folder, or an XML, JSON, CSV or YAML file")
    document = read_json(file)
    for module in _JSON:
        if module.recognises(document):
            return module, document
    raise OtherFile(file, "not COCO, nor any other JSON of labels that pliant knows")
