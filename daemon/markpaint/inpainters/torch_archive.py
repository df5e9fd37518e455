"""Read the tensors of a `torch.save` or TorchScript zip archive, without importing or running anything that it names.

torch has no reader for TorchScript any more, and `torch.load(weights_only=True)` rejects a training checkpoint that
holds other objects, such as the Lightning callbacks and OmegaConf configuration in LaMa's `best.ckpt`.
"""

import io
import pickle
from collections import OrderedDict
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZipFile

import torch
from torch import Tensor


class _ScriptModule(dict[str, object]):
    """Replaces every TorchScript class: keeps an instance's attributes, without its code."""

    __setstate__ = dict.update


class _Placeholder:
    """Replaces every other class or function: accepts what pickle passes to it, and discards that."""

    def __init__(self, *arguments: object, **keywords: object) -> None:
        pass

    def _discard(self, *arguments: object) -> None:
        pass

    __call__ = __setstate__ = __setitem__ = add = append = extend = _discard


def _rebuild_tensor(
    storage: Tensor, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object
) -> Tensor:
    return storage.as_strided(shape, strides, offset)


def _return_first_argument(value: object, *_: object) -> object:
    return value


_ALLOWED_GLOBALS = frozendict(
    {
        "collections.OrderedDict": OrderedDict,
        "torch._utils._rebuild_parameter": _return_first_argument,
        "torch._utils._rebuild_tensor_v2": _rebuild_tensor,
        "torch.BFloat16Storage": torch.bfloat16,
        "torch.BoolStorage": torch.bool,
        "torch.ByteStorage": torch.uint8,
        "torch.CharStorage": torch.int8,
        "torch.DoubleStorage": torch.float64,
        "torch.FloatStorage": torch.float32,
        "torch.HalfStorage": torch.float16,
        "torch.IntStorage": torch.int32,
        "torch.LongStorage": torch.int64,
        "torch.ShortStorage": torch.int16,
    }
)


class _ArchiveUnpickler(pickle.Unpickler):
    def __init__(self, archive: ZipFile) -> None:
        self._archive, self._root = archive, PurePosixPath(archive.namelist()[0]).parts[0]
        self._storages: dict[str, Tensor] = {}
        super().__init__(io.BytesIO(archive.read(f"{self._root}/data.pkl")))

    def find_class(self, module: str, name: str) -> Any:
        if module == "torch.jit._pickle":
            # These only tag a list or a dict with its type.
            return _return_first_argument
        if module.partition(".")[0] == "__torch__":
            return _ScriptModule
        return _ALLOWED_GLOBALS.get(f"{module}.{name}", _Placeholder)

    def persistent_load(self, reference: Any) -> Tensor:
        _, dtype, key, *_ = reference
        if key not in self._storages:
            content = bytearray(self._archive.read(f"{self._root}/data/{key}"))
            self._storages[key] = torch.frombuffer(content, dtype=dtype) if content else torch.empty(0, dtype=dtype)
        return self._storages[key]


def read_torch_archive(path: Path) -> object:
    """Return the archive's root object, with TorchScript modules as nested dicts."""
    with ZipFile(path) as archive:
        return _ArchiveUnpickler(archive).load()
