"""Strict access to a checkpoint's tensors, so that no layer is ever left with random weights."""

from collections.abc import Mapping

from torch import Tensor

State = Mapping[str, Tensor]


class WrongWeightsError(ValueError):
    """The tensors are not those of the network that is being built."""


def strip_prefix(state: State, anchor_key: str) -> State:
    """Return the tensors under the shortest prefix that precedes the key `anchor_key`, with that prefix removed."""
    prefixes = [key.removesuffix(anchor_key) for key in state if key.endswith(anchor_key)]
    if not prefixes:
        raise WrongWeightsError(f"it has no tensor named {anchor_key}")
    prefix = min(prefixes, key=len)
    return {key.removeprefix(prefix): tensor for key, tensor in state.items() if key.startswith(prefix)}


class Weights:
    """Returns tensors by key and expected shape, and records which were used."""

    def __init__(self, state: State) -> None:
        self._state = state
        self.used_tensors: dict[str, Tensor] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._state

    def get_tensor(self, key: str, *shape: int) -> Tensor:
        """Return the float32 tensor at `key`, which must have this shape."""
        tensor = self._state.get(key)
        if tensor is None:
            raise WrongWeightsError(f"it has no tensor named {key}")
        if tensor.shape != shape:
            raise WrongWeightsError(f"{key} has shape {list(tensor.shape)}, expected {list(shape)}")
        self.used_tensors[key] = tensor.float()
        return self.used_tensors[key]

    def check_all_used(self, ignored_suffixes: tuple[str, ...]) -> None:
        """Raise if a tensor was not used, since it belongs to a deeper or different network."""
        for key in self._state:
            if key not in self.used_tensors and not key.endswith(ignored_suffixes):
                raise WrongWeightsError(f"it has a tensor that the network lacks, {key}")
