"""Where PyTorch runs, and the error for when it is not installed."""

import importlib
import re
from functools import cache
from typing import Any

from pliant.errors import OptionError

CPU = "cpu"


def require_deep(module: str, purpose: str) -> Any:
    """Import a module of the `deep` extra."""
    try:
        return importlib.import_module(module)
    except (ImportError, RuntimeError) as error:  # torchvision raises the latter beside another PyTorch
        raise OptionError(
            f'{purpose} needs the deep extra ({error}): in a clone of pliant, run pip install ".[deep]"'
        ) from error


def has_bfloat16() -> bool:
    """Whether the processor multiplies bfloat16 natively."""
    capabilities: dict[str, bool] = getattr(require_deep("torch", "bfloat16").cpu, "get_capabilities", dict)()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def check_device(device: str) -> None:
    if not re.fullmatch(r"cpu|cuda(:\d+)?", str(device)):
        raise OptionError(f"unknown device {device!r}: choose cpu, cuda or cuda:N")


@cache
def torch_device(device: str) -> str:
    """PyTorch's name for "cpu", "cuda" or "cuda:N", which must be present."""
    check_device(device)
    if device == CPU:
        return CPU
    torch = require_deep("torch", f"the device {device}")
    number, count = int(device.partition(":")[2] or 0), torch.cuda.device_count()
    if number >= count:
        raise OptionError(
            f"the device {device} is not present: PyTorch {torch.__version__} sees {count} GPUs"
        )
    return f"cuda:{number}"
