"""Reads a pickle of NumPy arrays without letting it run code."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np


class _Dtype:
    """Stands in for `numpy.dtype`, whose own `__setstate__` trusts what it is given."""

    def __init__(self, code: str, *_flags: bool) -> None:
        self.dtype = np.dtype(str(code))
        if self.dtype.kind not in "biuf":
            raise pickle.UnpicklingError(f"it holds an array of {self.dtype}, not of numbers")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array:
    """Stands in for the empty array that NumPy's pickles make first and fill afterwards."""

    def __init__(self, *_placeholders: Any) -> None:
        self.array = np.empty(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, is_fortran, data = state
        self.array = _from_buffer(data, dtype, shape, "F" if is_fortran else "C").array


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> _Array:
    result = _Array()
    result.array = np.frombuffer(data, dtype.dtype).reshape(shape, order=order)
    return result


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return np.frombuffer(data, dtype.dtype).item()


_STAND_INS = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")
        if stand_in is None:
            raise pickle.UnpicklingError(f"it refers to {module}.{name}, which is not an array")
        # A new function each time, so that the pickle has no shared object to alter.
        return lambda *arguments: stand_in(*arguments)  # type: ignore[operator]


def read_arrays(path: Path) -> dict[str, Any]:
    """Return the values of nested dicts, each under its keys joined with "/"."""
    with path.open("rb") as stream:
        return _flatten(_Unpickler(stream).load(), "")


def _flatten(tree: Any, prefix: str) -> dict[str, Any]:
    if not isinstance(tree, dict):
        return {prefix.rstrip("/"): tree.array if isinstance(tree, _Array) else tree}
    branches = (_flatten(branch, f"{prefix}{key}/") for key, branch in tree.items())
    return {name: leaf for branch in branches for name, leaf in branch.items()}
