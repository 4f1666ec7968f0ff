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
    return name.lower() in HUB_NAMES or bool(_HUB_NAME.fullmatch(name)) or Path(name).expanduser().is_dir()


@dataclass(frozen=True)
class Weights:
    """A hub name at the commit `revision`, or a folder with none, and the SHA-256 of its tensors."""

    source: str
    revision: str | None
    digest: str

    @classmethod
    def named(cls, name: str) -> "Weights":
        """The weights of a short name, a folder or a hub name, downloaded if need be."""
        require("torch", f"the backbone {name}")
        local = Path(name).expanduser()
        if name.lower() not in HUB_NAMES and local.is_dir():
            return cls(str(local.resolve()), None, _digest(local))
        source = HUB_NAMES.get(name.lower(), name)
        folder = _download(source, None)
        return cls(source, folder.name, _digest(folder))

    def folder(self) -> Path:
        """Where exactly these weights are."""
        moved = Path(os.environ.get(FOLDER_VARIABLE) or os.devnull).expanduser()
        if (moved / TENSORS).is_file() and _digest(moved) == self.digest:
            return moved
        folder = _download(self.source, self.revision) if self.revision else Path(self.source)
        if (found := _digest(folder)) != self.digest:
            raise StorageError(
                f"{folder / TENSORS}: holds other weights (SHA-256 {found[:12]}) than those of {self.source} "
                f"that were trained with ({self.digest[:12]}); set {FOLDER_VARIABLE} to their folder"
            )
        return folder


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
            f"{folder / TENSORS}: cannot read: {error.strerror}. A backbone's folder holds {CONFIG} and "
            f"{TENSORS}; if a model's backbone has moved, set {FOLDER_VARIABLE} to its folder"
        ) from error


def _download(source: str, revision: str | None) -> Path:
    hub = require("huggingface_hub", f"the backbone {source}")
    try:
        paths = [hub.try_to_load_from_cache(source, name, revision=revision) for name in (CONFIG, TENSORS)]
        if not all(isinstance(path, str) for path in paths):
            log.info("Downloading %s from the Hugging Face hub", source)
            paths = [hub.hf_hub_download(source, name, revision=revision) for name in (CONFIG, TENSORS)]
    except Exception as error:  # the hub's client lets its HTTP library's errors through
        cause = str(error).strip().partition("\n")[0]
        raise OptionError(
            f"{source}: is no folder, and its {CONFIG} and {TENSORS} cannot be downloaded: {cause}"
        ) from error
    return Path(paths[1]).parent
