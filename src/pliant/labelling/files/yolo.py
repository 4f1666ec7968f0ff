"""YOLO text files. Points, comments and every class's number stay; a polygon follows its box."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pliant.datasets.files import BadFile, read_text
from pliant.datasets.formats.yolo import ClassNames, add_row, is_name_file, split_row
from pliant.datasets.proposals import PROPOSAL_DECIMALS, PROPOSAL_LIST, listed_digests, mark_yolo, text_digest
from pliant.datasets.records import Record, clean_label
from pliant.datasets.sample import Sample
from pliant.datasets.writers import extend_class_list
from pliant.io.images import image_size
from pliant.io.writing import atomic
from pliant.labelling.files.base import Box, CoordinateFrame, Editor, Size


class ClassList:
    """The class names of one folder of label files, in all the lists and YAMLs that apply to it.

    `numbered` counts the classes in use where nothing names them. `points` is how many an object has.
    """

    def __init__(self, folder: Path, lists: ClassNames, numbered: int, points: int) -> None:
        self.folder, self._numbered = folder, numbered
        self.files = list(lists.files(folder))
        self.shape = lists.keypoint_shape() or ((points, 3) if points else None)
        self._known: tuple[object, dict[int, str]] = (None, {})

    def names(self) -> dict[int, str]:
        stamp = [(facts.st_mtime_ns, facts.st_size, facts.st_ino) for facts in map(Path.stat, self.files)]
        if stamp != self._known[0]:
            self._known = stamp, ClassNames(self.folder, self.files).of(self.folder) if self.files else {}
        return self._known[1]

    def number(self, label: str) -> int:
        """The class's number; a new class comes after all others."""
        if not self.files and label.isdecimal() and len(label) < 5 and label == str(int(label)):
            self._numbered = max(self._numbered, int(label) + 1)
            return int(label)
        names = self._all()
        known = [number for number, name in names.items() if clean_label(name) == label]
        number = known[0] if known else max(names, default=-1) + 1
        if not known:
            self._write(names | {number: label})
        return number

    def rename(self, old: str, new: str) -> None:
        """Give a class's number another name, unless that name has a number already."""
        names = self._all()
        if old in (clean := list(map(clean_label, names.values()))) and new not in clean:
            self._write({at: new if clean_label(name) == old else name for at, name in names.items()})

    def _all(self) -> dict[int, str]:
        return self.names() or {number: str(number) for number in range(self._numbered)}

    def _write(self, names: dict[int, str]) -> None:
        files = self.files or [self.folder / "classes.txt"]
        for file in files:
            if is_name_file(file):
                extend_class_list(file, names)
            text = read_text(file)
            if (changed := (_with_lines if is_name_file(file) else _with_names)(text, names)) != text:
                with atomic(file) as draft:
                    draft.write_bytes(changed.encode())
        self.files = files


class YoloEditor(Editor):
    format = "yolo"
    keeps_ignored = False

    def __init__(self, file: Path, photo: Path, classes: ClassList) -> None:
        super().__init__(file, photo)
        self.classes = classes

    def frame(self, sample: Sample | None) -> CoordinateFrame:
        size = image_size(self.photo)
        return CoordinateFrame(size, size)

    def load(self) -> tuple[list[str], bool] | None:
        if not self.file.exists():
            return None
        text = read_text(self.file)
        lines = [line for line in text.splitlines() if line.strip()]
        rows = [row for row in map(split_row, lines) if row]
        if rows and not any(row[0].isdecimal() or re.fullmatch(r"[\d.]+\d", row[-1]) for row in rows):
            raise BadFile(self.file, "holds other text than YOLO labels")
        return lines, self._is_listed(text)

    def parse(self, entry: str) -> Box:
        return Box.read(self._record(entry), entry)

    def patch(self, old: Box | None, new: Box) -> str:
        if old and (old.corners, old.label) == (new.corners, new.label):
            return old.entry
        values = split_row(old.entry) if old else ["0"] * (5 + int(np.prod(self.classes.shape or 0)))
        values[0] = str(self.classes.number(new.label))
        if not old or old.corners != new.corners:
            low, high = np.reshape(new.corners, (2, 2))
            numbers = np.concatenate([(low + high) / 2, high - low])
            if old and (outline := self._record(old.entry).marks[0].outline):
                start, end = np.reshape(old.corners, (2, 2))
                points = np.reshape(outline[0], (-1, 2))
                numbers = (low + (points - start) / (end - start) * (high - low)).ravel()
            values[1 : 1 + len(numbers)] = (f"{number:.6f}" for number in numbers)
        return " ".join([*values, *re.findall("#.*", old.entry if old else "")])

    def store(self, entries: list[str], proposed: bool, size: Size | None) -> None:
        text = "".join(f"{line}\n" for line in entries)
        if proposed or self._is_listed(text):
            decimals = PROPOSAL_DECIMALS if proposed else 6
            text = re.sub(r"\d\.\d+", lambda number: f"{float(number[0]):.{decimals}f}", text)
        if proposed:
            mark_yolo(self.file, text)
        elif not self.file.exists():
            # Without this list, the last photos to lack a file would be taken for background.
            self.file.parent.mkdir(parents=True, exist_ok=True)
            self.file.with_name(PROPOSAL_LIST).touch()
        with atomic(self.file) as draft:
            draft.write_bytes(text.encode())

    def remove(self) -> None:
        if self.file.exists():
            self.file.with_name(PROPOSAL_LIST).touch()
        super().remove()

    def rename(self, old: str, new: str) -> None:
        self.classes.rename(old, new)
        super().rename(old, new)

    def _is_listed(self, text: str) -> bool:
        return text_digest(text) in listed_digests([self.file.parent])

    def _record(self, entry: str) -> Record:
        record = Record(self.file, "")
        add_row(record, split_row(entry), self.classes.names(), self.classes.shape)
        return record


def _with_lines(text: str, names: dict[int, str]) -> str:
    lines = enumerate(text.splitlines(keepends=True))
    return "".join(line.replace(line.strip(), names[at], 1) if at in names else line for at, line in lines)


def _with_names(text: str, names: dict[int, str]) -> str:
    """The YAML text with other or more `names`, their `nc`, and nothing else changed."""
    root: Any = yaml.compose(text, yaml.BaseLoader)
    nodes = {key.value.lower(): node for key, node in root.value}
    listed, is_map = nodes["names"], isinstance(nodes["names"], yaml.MappingNode)
    pairs = [(key.value, node) for key, node in listed.value] if is_map else enumerate(listed.value)
    items = {int(at): node for at, node in pairs if str(at).isdecimal()}
    quoted = {at: json.dumps(name, ensure_ascii=False) for at, name in names.items()}
    changed = [(node, quoted[at]) for at, node in items.items() if node.value.strip() != names.get(at, "")]
    changed += [(nodes["nc"], str(max(names) + 1))] if "nc" in nodes else []
    edits = [(node.start_mark.index, node.end_mark.index, value) for node, value in changed]

    end, lead = list(items.values())[-1].end_mark.index, ", "
    if not listed.flow_style:  # after the last name's comment
        end += len(re.split("[\r\n]", text[end:], maxsplit=1)[0])
        indent = re.findall(r"\r?\n *", text[:end])[-1]
        lead = indent if is_map else f"{indent}- "
    new = (f"{lead}{at}: {quoted[at]}" if is_map else lead + quoted[at] for at in names if at not in items)
    for start, stop, value in sorted([*edits, (end, end, "".join(new))], reverse=True):
        text = text[:start] + value + text[stop:]
    return text
