"""VOC XML. Parts, poses, comments and unknown elements stay."""

from dataclasses import replace
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from pliant.datasets.files import BadFile, parse_xml, read_bytes
from pliant.datasets.formats import voc
from pliant.datasets.proposals import is_marked_voc, mark_voc
from pliant.datasets.records import Corners, Reading, stated_size
from pliant.datasets.writers import NOT_IN_XML
from pliant.io.writing import atomic
from pliant.labelling.files.base import Box, Editor, Size, means_ignored

_NEW_OBJECT = (
    "<object><name/><pose>Unspecified</pose><truncated>0</truncated><difficult>0</difficult></object>"
)


class VocEditor(Editor):
    format = "voc"

    def load(self) -> tuple[list[str], bool] | None:
        if not self.file.exists():
            return None
        root = self._root()
        return list(map(_text, _children(_holder(root), "object"))), is_marked_voc(root)

    def parse(self, entry: str) -> Box:
        root = parse_xml(self.file, f"<annotation>{entry}</annotation>")
        return Box.read(next(voc.read(self.file, root, Reading())), entry)

    def patch(self, old: Box | None, new: Box) -> str:
        item = _parsed(old.entry if old else _NEW_OBJECT)
        old = old or replace(new, corners=(-9, -9, -9, -9), label="", ignore=False)
        if new.label != old.label:
            _child(item, "name").text = new.label
        if new.ignore != old.ignore:
            for element in item:
                element.text = "0" if means_ignored(_name(element)) else element.text
            _child(item, "difficult").text = str(int(new.ignore))
        sides = _counted(old.corners)
        for attribute in item.iterfind("attributes/attribute") if new.corners != old.corners else ():
            if attribute.findtext("name") == "rotation":
                # What was moved is the upright box around it, none of whose sides is in the file.
                _child(attribute, "value").text, sides = "0", [-9] * 4
        for tag, before, after in zip(
            ("xmin", "ymin", "xmax", "ymax"), sides, _counted(new.corners), strict=True
        ):
            if after != before:
                _child(_child(item, "bndbox"), tag).text = str(after)
        return _text(item)

    def store(self, entries: list[str], proposed: bool, size: Size | None) -> None:
        root = self._root() if self.file.exists() else self._new_root()
        if size and size != self.stated_size():
            for tag, value in zip(("width", "height"), size, strict=True):
                _child(_child(root, "size"), tag).text = str(value)
        holder, space = _holder(root), (root.text or "").lstrip("\n") or "  "
        start = next((at for at, item in enumerate(holder) if _name(item) == "object"), len(holder))
        rest = [item for item in holder[start:] if _name(item) != "object"]
        holder[start:] = [*map(_parsed, entries), *rest]
        root[:] = [element for element in root if _name(element) != "proposed"]
        if proposed:
            mark_voc(root)
        ElementTree.indent(root, space if space.isspace() else "  ")
        with atomic(self.file) as draft:
            draft.write_bytes(ElementTree.tostring(root, "utf-8") + b"\n")

    def stated_size(self) -> tuple[float, float] | None:
        size = _child(self._root(), "size") if self.file.exists() else Element("size")
        return stated_size(_child(size, "width").text, _child(size, "height").text)

    def _root(self) -> Element:
        try:
            root = _parsed(read_bytes(self.file).lstrip())
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise BadFile(self.file, f"not valid XML ({error})") from error
        if _name(root) != "annotation":
            raise BadFile(self.file, "is not a VOC annotation")
        return root

    def _new_root(self) -> Element:
        root = _parsed(
            "<annotation><folder/><filename/><size><width/><height/><depth>3</depth></size></annotation>"
        )
        for element, text in zip(root, (self.photo.parent.name, self.photo.name), strict=False):
            element.text = NOT_IN_XML.sub("\ufffd", text)
        return root


def _counted(corners: Corners) -> list[int]:
    """VOC counts from 1 and includes both ends, and equal ends read as a stray click."""
    x1, y1, x2, y2 = map(round, corners)
    return [x1 + 1, y1 + 1, max(x2, x1 + 2), max(y2, y1 + 2)]


def _parsed(text: str | bytes) -> Element:
    builder = ElementTree.TreeBuilder(insert_comments=True, insert_pis=True)
    return ElementTree.fromstring(text, ElementTree.XMLParser(target=builder))


def _text(item: Element) -> str:
    return ElementTree.tostring(item, "unicode").strip()


def _name(element: Element) -> str:
    return str(element.tag).rpartition("}")[2].lower()


def _children(parent: Element, name: str) -> list[Element]:
    return [element for element in parent if _name(element) == name]


def _child(parent: Element, name: str) -> Element:
    """The first of this name, which is made if there is none."""
    found = _children(parent, name)
    return found[0] if found else SubElement(parent, name)


def _holder(root: Element) -> Element:
    return root if _children(root, "object") else next(iter(_children(root, "objects")), root)
