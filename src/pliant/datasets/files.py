"""Reading annotation files, within the size limit."""

import json
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import yaml

from pliant.errors import DatasetError

MAX_ANNOTATION_BYTES = 200_000_000


class BadFile(DatasetError):
    """One file cannot be used. In a folder it becomes a problem, and the other files are still read."""

    def __init__(self, file: Path, cause: str) -> None:
        super().__init__(file, cause)
        self.file, self.cause = file, cause

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


class OtherFile(BadFile):
    """A file that is sound, but holds no annotations. In a folder it is passed over."""


def conflict(first: Path, second: Path, about: str) -> DatasetError:
    return DatasetError(
        f"{first} and {second} disagree about {about}: move one away, give the other as the data, "
        "or choose a format with --label-format"
    )


def read_bytes(file: Path) -> bytes:
    try:
        if (size := file.stat().st_size) > MAX_ANNOTATION_BYTES:
            limit = MAX_ANNOTATION_BYTES // 10**6
            raise BadFile(file, f"{size / 1e6:.0f} MB is over the limit of {limit} MB for an annotation file")
        return file.read_bytes()
    except OSError as error:
        raise BadFile(file, error.strerror or str(error)) from error


def read_text(file: Path) -> str:
    try:
        return read_bytes(file).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BadFile(file, "not UTF-8 text; save it as UTF-8") from None


def read_lines(file: Path) -> list[str]:
    """The lines that are not blank, stripped."""
    return [line.strip() for line in read_text(file).splitlines() if line.strip()]


def parse_xml(file: Path, content: bytes | str) -> ElementTree.Element:
    """The root element, with every tag in lower case and without its namespace."""
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadFile(file, f"not valid XML ({error})") from error
    for element in root.iter():
        element.tag = _plain_tag(element.tag)
    return root


@lru_cache(maxsize=256)
def _plain_tag(tag: str) -> str:
    return tag.rpartition("}")[2].lower()


def read_json(file: Path) -> Any:
    """The document; of JSON Lines, the list of its lines."""
    try:
        if file.suffix.lower() == ".jsonl":
            return [json.loads(line) for line in read_text(file).split("\n") if line.strip()]
        return json.loads(read_bytes(file))
    except (ValueError, RecursionError) as error:
        raise BadFile(file, f"not valid JSON ({error})") from error


def read_yaml(file: Path) -> Any:
    """Every scalar stays text, so that classes named `no` or `007` keep their names."""
    try:
        return yaml.load(read_bytes(file), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise BadFile(file, f"not valid YAML ({' '.join(str(error).split())})") from error
