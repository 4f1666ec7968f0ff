"""pliant accept: turn a model's proposals into reviewed labels."""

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
    files = {
        labels.file
        for folder in {path if path.is_dir() else path.parent for path in paths}
        for image, labels in Inventory(folder).labels.items()
        if labels.proposed and (folder in chosen or image in chosen or labels.file in chosen)
    }
    for file in sorted(files):
        accept_proposal(file)
    show(f"Proposed label files accepted: {len(files)}")
