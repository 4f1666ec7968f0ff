"""Recognise each annotation file by its content, and hand it to its reader."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pliant.datasets.coco import read_coco
from pliant.datasets.cvat import read_cvat
from pliant.datasets.files import BadFile, OtherFile, read_json, read_xml
from pliant.datasets.imglab import read_imglab
from pliant.datasets.labelme import read_labelme
from pliant.datasets.records import MALFORMED, Reading, describe
from pliant.datasets.survey import Survey
from pliant.datasets.table import read_table
from pliant.datasets.via import read_via, via_entries
from pliant.datasets.voc import read_voc
from pliant.datasets.yolo import is_name_file, read_config, read_yolo

# Where a folder holds the same labels twice, the earlier format is read: it keeps more of the flags.
FORMATS = ("VOC XML", "COCO JSON", "CVAT XML", "imglab XML", "LabelMe JSON", "VIA JSON", "YOLO", "CSV")
_SUFFIXES = (".xml", ".json", ".csv", ".tsv", ".yaml", ".yml")
_Reader = Callable[[Path, Any, Reading], None]
_XML: dict[str, tuple[str, _Reader]] = {
    "annotation": ("VOC XML", read_voc),
    "annotations": ("CVAT XML", read_cvat),
    "dataset": ("imglab XML", read_imglab),
}


@dataclass
class Findings:
    """What the files of a folder turned out to be."""

    by_format: dict[str, Reading] = field(default_factory=lambda: {name: Reading(name) for name in FORMATS})
    yolo_configs: dict[Path, dict[str, Any]] = field(default_factory=dict)
    damaged: list[BadFile] = field(default_factory=list)
    passed_over: list[BadFile] = field(default_factory=list)

    @property
    def readings(self) -> list[Reading]:
        return [reading for reading in self.by_format.values() if reading.records]


def read_folder(survey: Survey) -> Findings:
    findings = Findings()
    for suffix in _SUFFIXES:
        for file in survey.files[suffix]:
            try:
                _read(file, findings, named=False)
            except OtherFile as error:
                findings.passed_over.append(error)
            except BadFile as error:
                findings.damaged.append(error)
    read_yolo(survey, findings.yolo_configs, findings.by_format["YOLO"], named=False)
    if findings.readings == [findings.by_format["YOLO"]] and not findings.yolo_configs:
        for damaged in findings.damaged:  # Without its config, classes and splits would be wrong.
            if damaged.file.suffix.lower() in (".yaml", ".yml"):
                raise damaged
    return findings


def read_file(file: Path, survey: Survey) -> Findings:
    """Read the one file that the user named; `survey` is of its folder."""
    findings = Findings()
    if is_name_file(file):
        read_yolo(survey, {}, findings.by_format["YOLO"], named=False)
    else:
        _read(file, findings, named=True)
    if findings.yolo_configs:
        read_yolo(survey, findings.yolo_configs, findings.by_format["YOLO"], named=True)
    return findings


def _read(file: Path, findings: Findings, *, named: bool) -> None:
    suffix = file.suffix.lower()
    if suffix in (".csv", ".tsv", ".txt"):
        read_table(file, findings.by_format["CSV"], named=named)
    elif suffix in (".yaml", ".yml"):
        findings.yolo_configs[file] = read_config(file)
    elif suffix in (".xml", ".json"):
        document = read_xml(file) if suffix == ".xml" else read_json(file)
        name, reader = _xml_format(file, document) if suffix == ".xml" else _json_format(file, document)
        try:
            reader(file, document, findings.by_format[name])
        except MALFORMED as error:
            raise BadFile(file, f"malformed {name}: {describe(error)}") from error
    else:
        raise OtherFile(file, "not an annotation file: give a folder, or an XML, JSON, CSV or YAML file")


def _xml_format(file: Path, root: Any) -> tuple[str, _Reader]:
    if root.tag not in _XML:
        raise OtherFile(file, f"not VOC, CVAT or imglab XML: its root element is <{root.tag}>")
    return _XML[root.tag]


def _json_format(file: Path, document: Any) -> tuple[str, _Reader]:
    if isinstance(document, dict) and {"images", "annotations"} <= document.keys():
        return "COCO JSON", read_coco
    if isinstance(document, dict) and "shapes" in document:
        return "LabelMe JSON", read_labelme
    if via_entries(document):
        return "VIA JSON", read_via
    raise OtherFile(file, "not COCO (images and annotations), LabelMe (shapes) or VIA (regions) JSON")
