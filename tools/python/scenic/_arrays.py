# SPDX-License-Identifier: MIT
"""The memory of a NumPy array, a PyTorch tensor or any buffer, without a copy."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Memory = tuple[int, int, str, object]
"""An address, a length in bytes, a dtype's name, and what keeps those bytes allocated."""


class View(NamedTuple):
    bytes: NDArray[np.uint8]
    dtype: str
    """Such as "float32"."""
    width: int


def usable(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.hasobject or not dtype.isnative:
        raise TypeError(f"the card cannot use values of dtype {dtype}")
    return dtype


def _torch_of(data: Any) -> Any:
    """PyTorch's module, if `data` is a tensor. One that is not on the CPU is refused."""
    # Whoever has a tensor has imported torch, and nobody else should wait for that.
    torch = sys.modules.get("torch")
    if not torch or not isinstance(data, torch.Tensor):
        return None
    if not data.is_cpu:
        raise TypeError(f"the tensor is on {data.device}, and must be on the CPU")
    return torch


def view(data: Any) -> View:
    name = None
    if torch := _torch_of(data):
        name = str(data.dtype).removeprefix("torch.")
        # NumPy has no bfloat16.
        data = (data.detach().view(torch.int16) if name == "bfloat16" else data.detach()).numpy()
    elif not isinstance(data, np.ndarray):
        try:
            data = np.asarray(memoryview(data))
        except TypeError:
            kind = type(data).__name__
            raise TypeError(f"{kind} is not an array, a tensor or a buffer") from None
    usable(data.dtype)
    if not data.flags.c_contiguous:
        raise ValueError("the array is not contiguous, and would have to be copied")
    return View(data.reshape(-1).view(np.uint8), name or data.dtype.name, data.dtype.itemsize)


def memory(data: Any, *, is_output: bool) -> Memory:
    if not (torch := _torch_of(data)):
        values, dtype, _ = view(data)
        address, is_read_only = values.__array_interface__["data"]
        if is_output and is_read_only:
            raise ValueError("the array is read-only")
        return address, values.nbytes, dtype, values
    # A tensor does not go through NumPy, after which its storage could never be resized again.
    if data.layout != torch.strided or data.is_quantized:
        raise TypeError("the tensor must be dense, and not quantized")
    if not data.is_contiguous() or data.is_conj() or data.is_neg():
        raise ValueError("the tensor is not contiguous, or is a conjugated or negated view")
    address, length, storage = data.data_ptr(), data.nbytes, data.untyped_storage()
    if length and not (address and storage.nbytes() >= length):
        raise ValueError(f"the {type(data).__name__} has no memory of its own")
    return address, length, str(data.dtype).removeprefix("torch."), storage


def width(data: Any) -> int:
    """The bytes of one value."""
    return int(data.itemsize if hasattr(data, "itemsize") else memoryview(data).itemsize) or 1
