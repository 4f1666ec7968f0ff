"""Where PyTorch runs, and the error for when it is not installed."""

import importlib
import re
from functools import cache
from typing import Any

from pliant.errors import OptionError

CPU = "cpu"
TORCH_CPU = "torch-cpu"
"""The code that runs on a GPU, run on PyTorch's CPU device: slow, but it can be tested anywhere."""


def require(module: str, purpose: str) -> Any:
    """Import a module of the `deep` extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise OptionError(
            f'{purpose} needs the deep extra ({error}): in a clone of pliant, run pip install ".[deep]"'
        ) from error


@cache
def torch_device(device: str) -> str:
    """PyTorch's name for "cpu", "torch-cpu", "cuda" or "cuda:N", which must be present."""
    if device == CPU:
        return CPU
    if not re.fullmatch(rf"{TORCH_CPU}|cuda(:\d+)?", str(device)):
        raise OptionError(f"unknown device {device!r}: choose cpu, cuda or cuda:N")
    torch = require("torch", f"the device {device}")
    if device == TORCH_CPU:
        return CPU
    number, count = int(str(device).partition(":")[2] or 0), torch.cuda.device_count()
    if number >= count:
        raise OptionError(
            f"the device {device} is not present: PyTorch {torch.__version__} sees {count} GPUs"
        )
    return f"cuda:{number}"
