"""Finding a backbone's two files, `config.json` and `model.safetensors`. Neither holds code."""

import hashlib
import json
import logging
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pliant.errors import OptionError, StorageError
from pliant.features.backbones.devices import require

log = logging.getLogger("pliant")

HUB_NAMES = {
    "dinov2-small": "facebook/dinov2-small",
    "resnet18": "timm/resnet18.a1_in1k",
    "mobilenet": "timm/mobilenetv3_large_100.ra_in1k",
}
CONFIG, TENSORS = "config.json", "model.safetensors"
FOLDER_VARIABLE = "PLIANT_BACKBONE"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def names_backbone(name: str) -> bool:
    """Whether this is a short name, a hub name, or the path of a folder, present or not."""
    return name.lower() in HUB_NAMES or "/" in name or (bool(name) and Path(name).expanduser().is_dir())


@dataclass(frozen=True)
class Weights:
    """A hub name at the commit `revision`, or a folder with none, and the SHA-256 of its tensors.

    `settings` is that of its configuration, if it was recorded.
    """

    source: str
    revision: str | None
    digest: str
    settings: str | None = None

    @classmethod
    def named(cls, name: str) -> "Weights":
        """The weights of a short name, a folder or a hub name, downloaded if need be."""
        require("torch", f"the backbone {name}")
        source = HUB_NAMES.get(name.lower(), name)
        folder = Path(name).expanduser()
        if source == name and folder.is_dir():
            source, revision = str(folder.resolve()), None
        elif _HUB_NAME.fullmatch(source):
            folder = _download(source, None, f"Give a folder with the two files in place of {name}")
            revision = folder.name
        else:
            raise OptionError(f"{name}: no such folder, and no name on the hub")
        return cls(source, revision, _digest(folder), _settings_digest(folder))

    def folder(self) -> Path:
        """Where exactly these weights are."""
        advice = f"Set {FOLDER_VARIABLE} to a folder with the files that were trained with"
        if moved := os.environ.get(FOLDER_VARIABLE):
            # A program may hold models of several backbones, so this need not be the one meant.
            if not (fault := self._fault(Path(moved).expanduser())):
                return Path(moved).expanduser()
            advice = f"{FOLDER_VARIABLE} does not help: {fault}"
        folder = _download(self.source, self.revision, advice) if self.revision else Path(self.source)
        if fault := self._fault(folder):
            raise StorageError(f"{fault}. {advice}")
        return folder

    def _fault(self, folder: Path) -> str:
        try:
            if (found := _digest(folder)) != self.digest:
                return (
                    f"{folder / TENSORS}: holds other weights (SHA-256 {found[:12]}) than those of "
                    f"{self.source} that were trained with ({self.digest[:12]})"
                )
            if self.settings and _settings_digest(folder) != self.settings:
                return f"{folder / CONFIG}: holds other settings than those that were trained with"
        except StorageError as error:
            return str(error)
        return ""


def read_config(folder: Path) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / CONFIG).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise StorageError(f"{folder / CONFIG}: cannot read the backbone's settings: {error}") from error


def _digest(folder: Path) -> str:
    try:
        with (folder / TENSORS).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise StorageError(
            f"{folder / TENSORS}: cannot read: {error.strerror} (a backbone's folder holds it and {CONFIG})"
        ) from error


def _settings_digest(folder: Path) -> str:
    return hashlib.sha256(json.dumps(read_config(folder), sort_keys=True).encode()).hexdigest()


def _download(source: str, revision: str | None, advice: str) -> Path:
    hub = require("huggingface_hub", f"the backbone {source}")
    try:
        paths = [hub.try_to_load_from_cache(source, name, revision=revision) for name in (CONFIG, TENSORS)]
        if not all(isinstance(path, str) for path in paths):
            log.info("Downloading %s from the Hugging Face hub", source)
            paths = [hub.hf_hub_download(source, name, revision=revision) for name in (CONFIG, TENSORS)]
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        cause = str(error).strip().partition("\n")[0]
        raise OptionError(
            f"{source}: is no folder, and its {CONFIG} and {TENSORS} cannot be downloaded ({cause}). {advice}"
        ) from error
    return Path(paths[1]).parent
