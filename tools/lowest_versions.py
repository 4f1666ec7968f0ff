"""Print the lowest version of each dependency that pyproject.toml admits, as constraints for pip."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for requirement in chain(project["dependencies"], *project["optional-dependencies"].values()):
    if floor := re.fullmatch(r"([\w.-]+)(?:\[.*\])?>=([\d.]+)", requirement):
        print("==".join(floor.groups()))
