"""How hot loops are compiled."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., object])


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk if there is a place for it, and run without the GIL.

    Sums may be reordered so that they vectorise; infinities and NaN keep their meaning.
    """
    compile_ = partial(
        numba.njit, function, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"}
    )
    try:
        return cast(Function, compile_(cache=True))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(Function, compile_())
