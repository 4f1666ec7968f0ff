"""Finding a backbone's files, `config.json` and `model.safetensors`. Neither holds code."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pliant.errors import OptionError, StorageError
from pliant.numerics.arrays import Array

log = logging.getLogger("pliant")

CONFIG, TENSORS, PREPROCESSOR = "config.json", "model.safetensors", "preprocessor_config.json"
FOLDER_VARIABLE = "PLIANT_BACKBONE"
GRAPHS = Path(__file__).with_name("graphs")
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_VIT = (0.5, 0.5, 0.5), (0.5, 0.5, 0.5)
_OFFLINE = f"Set {FOLDER_VARIABLE} to a folder with its {CONFIG} and {TENSORS}, or use --features colour"


@dataclass(frozen=True)
class Weights:
    """A hub name at the commit `revision`, or a folder with none, and the SHA-256 of its tensors.

    `settings` is that of its configuration, and `colours` are the three means and three deviations in its
    `preprocessor_config.json`, if they were recorded.
    """

    source: str
    revision: str | None
    digest: str
    settings: str | None = None
    colours: tuple[float, ...] | None = None

    @classmethod
    def named(cls, name: str) -> "Weights":
        """The weights of a short name, a folder or a hub name, downloaded if need be."""
        folder = Path(name).expanduser()
        if pinned := NAMED.get(name.lower()):
            pinned.folder(_OFFLINE)
            return pinned
        if folder.is_dir():
            source, revision = str(folder.resolve()), None
        elif _HUB_NAME.fullmatch(name):
            advice = "It is no folder either: give one with its files"
            folder = _download(name, None, advice)
            source, revision = name, folder.name
            if "model_type" in read_config(folder):
                _download(name, revision, advice, optional=[PREPROCESSOR])
        else:
            raise OptionError(f"{name}: no such folder, and no name on the hub")
        return cls(source, revision, _digest(folder), _settings_digest(folder), _preprocessor_colours(folder))

    def folder(
        self, advice: str = f"Set {FOLDER_VARIABLE} to a folder with the files that were trained with"
    ) -> Path:
        """Where exactly these weights are."""
        if moved := os.environ.get(FOLDER_VARIABLE):
            # A program may hold models of several backbones, so this need not be the one meant.
            if not (fault := self._fault(Path(moved).expanduser())):
                return Path(moved).expanduser()
            advice = f"{FOLDER_VARIABLE} does not help: {fault}. {advice}"
        folder = _download(self.source, self.revision, advice) if self.revision else Path(self.source)
        if fault := self._fault(folder):
            raise StorageError(f"{fault}. {advice}")
        return folder

    def normalisation(self, folder: Path) -> Array:
        """The (3, 1, 1) means, then deviations, that standardise pixels from 0 to 255."""
        colours = self.colours or _default_colours(read_config(folder))
        return 255 * np.array(colours, np.float32).reshape(2, 3, 1, 1)

    def _fault(self, folder: Path) -> str:
        try:
            if (found := _digest(folder)) != self.digest:
                return (
                    f"{folder / TENSORS}: holds other weights (SHA-256 {found[:12]}) than those of "
                    f"{self.source} that are wanted ({self.digest[:12]})"
                )
            if self.settings and _settings_digest(folder) != self.settings:
                return f"{folder / CONFIG}: holds other settings than those that are wanted"
        except StorageError as error:
            return str(error)
        return ""


NAMED = {
    "mobilenet": Weights(
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        "a5ef0d0343146583b93ccdcc02d5f03ada23a7e5dae0c74f084065d9701ae725",
    ),
    "resnet18": Weights(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        "45082cf690616b0a3e0b707a0be6767687e3622aaa14b1779e163efbc33d8751",
    ),
    "dinov2-small": Weights(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        "baeb58333a4d8d043a060d29eb61b00e5a36a709e053a24d6c36906e81593cee",
    ),
}
_TIMM_GRAPHS = {"mobilenetv3_large_100": "mobilenet", "resnet18": "resnet18"}


def names_backbone(name: str) -> bool:
    """Whether this is a short name, a hub name, or the path of a folder, present or not."""
    return name.lower() in NAMED or "/" in name or (bool(name) and Path(name).expanduser().is_dir())


def shipped_graph(folder: Path) -> Path | None:
    """The file of the weightless graph that fits the backbone in this folder."""
    name = _TIMM_GRAPHS.get(str(read_config(folder).get("architecture")))
    # A transformer's shape lies in its settings, not in its name.
    if _settings_digest(folder) == NAMED["dinov2-small"].settings:
        name = "dinov2-small"
    return GRAPHS / f"{name}.onnx" if name else None


def read_config(folder: Path, name: str = CONFIG) -> dict[str, Any]:
    try:
        return dict(json.loads((folder / name).read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise StorageError(f"{folder / name}: cannot read the backbone's settings: {error}") from error


def _default_colours(config: dict[str, Any]) -> tuple[Sequence[float], Sequence[float]]:
    mean, std = _VIT if config.get("model_type") == "vit" else _IMAGENET
    timm = config.get("pretrained_cfg", {})
    return timm.get("mean", mean), timm.get("std", std)


def _preprocessor_colours(folder: Path) -> tuple[float, ...] | None:
    config = read_config(folder)
    if "model_type" not in config or not (folder / PREPROCESSOR).exists():
        return None
    given, (mean, std) = read_config(folder, PREPROCESSOR), _default_colours(config)
    mean, std = (given.get("image_mean") or mean, given.get("image_std") or std)
    if not given.get("do_normalize", True):
        mean, std = (0, 0, 0), (1, 1, 1)
    try:
        scale = 255 * (given.get("rescale_factor", 1 / 255) if given.get("do_rescale", True) else 1)
        return tuple(float(value) / scale for part in (mean, std) for value in np.broadcast_to(part, 3))
    except (TypeError, ValueError, ZeroDivisionError) as error:
        raise StorageError(f"{folder / PREPROCESSOR}: cannot read the colours' means: {error}") from error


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


def _download(source: str, revision: str | None, advice: str, optional: Sequence[str] = ()) -> Path:
    """The folder of the hub's cache with these files. The hub is asked only for what the cache never saw."""
    import huggingface_hub as hub

    for name in (*optional, CONFIG, TENSORS):
        try:
            path = hub.try_to_load_from_cache(source, name, revision=revision)
            if name not in optional and not isinstance(path, str):
                # The download would retry for half a minute before it found that we are offline.
                with suppress(hub.errors.HfHubHTTPError):
                    hub.get_hf_file_metadata(hub.hf_hub_url(source, name, revision=revision))
                if name == TENSORS:
                    log.info("Downloading %s from the Hugging Face hub, once", source)
                path = hub.hf_hub_download(source, name, revision=revision)
            elif path is None:
                with suppress(hub.errors.RemoteEntryNotFoundError):
                    hub.hf_hub_download(source, name, revision=revision)
        except Exception as error:  # the hub's client lets its HTTP library's errors through
            cause = str(error).strip().partition("\n")[0]
            raise OptionError(f"{source}: cannot download {name} ({cause}). {advice}") from error
    return Path(str(path)).parent
