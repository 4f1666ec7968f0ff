"""pliant accept: turn a model's proposals into reviewed labels."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import typer

from pliant.cli.common import show
from pliant.errors import DatasetError


def accept(
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Folders, photos or their label files.")
    ],
) -> None:
    """Accept the labels that `detect --labels` proposed, so that they train."""
    from pliant.datasets.inventory import Inventory
    from pliant.datasets.proposals import accept_proposal

    if missing := [path for path in paths if not path.exists()]:
        raise DatasetError(f"{missing[0]}: no such file or folder")
    paths = [path.resolve() for path in paths]
    chosen = set(paths)
    names = defaultdict(set)
    for folder in {path if path.is_dir() else path.parent for path in paths}:
        inventory = Inventory(folder)
        for record in inventory.strays:  # `--labels` may be far from the photos.
            if chosen & {record.source, *record.source.parents}:
                names[record.source].add(record.name)
        for image, labels in inventory.labels.items():
            if labels.proposed and chosen & {folder, image, labels.file}:
                names[labels.file].add(labels.name)
    for file in sorted(names):
        accept_proposal(file, names[file])
    show(f"Images whose proposals were accepted: {sum(map(len, names.values()))}")
