"""Read the float32 constants of a frozen TensorFlow `GraphDef`, the format of HiFill's release."""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_WIRE_TYPE_BYTES = frozendict({1: 8, 5: 4})
_MAX_VARINT_BITS = 70

# Field numbers of TensorFlow's messages.
_GRAPH_NODE = 1
_NODE_NAME, _NODE_ATTRIBUTE = 1, 5
_ENTRY_KEY, _ENTRY_VALUE = 1, 2
_ATTRIBUTE_TENSOR = 8
_TENSOR_DTYPE, _TENSOR_SHAPE, _TENSOR_CONTENT, _TENSOR_FLOAT_VALUES = 1, 2, 4, 5
_SHAPE_DIMENSION, _DIMENSION_SIZE = 2, 1
_DTYPE_FLOAT32 = 1

_HIFILL_COARSE_KEYS = frozendict(
    {"_feat/w": "feat.weight", "_feat/biases": "feat.bias", "_gate/w": "gate.weight", "_gate/biases": "gate.bias"}
)
_HIFILL_REFINEMENT_KEYS = frozendict(
    {"/w": "feat.weight", "/biases": "feat.bias", "/pw": "gate.weight", "/ds_biases": "gate.bias"}
)


def _read_varint(data: bytes, offset: int = 0) -> tuple[int, int]:
    """Return the value at `offset` and the offset that follows it."""
    value = 0
    for shift in range(0, _MAX_VARINT_BITS, 7):
        value |= (data[offset] & 0x7F) << shift
        offset += 1
        if data[offset - 1] < 0x80:
            return value, offset
    raise ValueError(f"the varint before offset {offset} is longer than {_MAX_VARINT_BITS} bits")


def _parse_message(data: bytes) -> defaultdict[int, list[bytes]]:
    """Map each protobuf field number to the undecoded payloads of its occurrences."""
    fields: defaultdict[int, list[bytes]] = defaultdict(list)
    offset = 0
    while offset < len(data):
        tag, start = _read_varint(data, offset)
        field_number, wire_type = divmod(tag, 8)
        if wire_type == _VARINT:
            _, offset = _read_varint(data, start)
        elif wire_type == _LENGTH_DELIMITED:
            length, start = _read_varint(data, start)
            offset = start + length
        else:
            offset = start + _FIXED_WIRE_TYPE_BYTES[wire_type]
        if offset > len(data):
            raise EOFError(f"field {field_number} ends at offset {offset}, past the message's {len(data)} bytes")
        fields[field_number].append(data[start:offset])
    return fields


def _parse_tensor_protos(data: bytes) -> dict[str, bytes]:
    """Map the name of each constant node to its serialised `TensorProto`."""
    return {
        node[_NODE_NAME][0].decode(): tensor_proto
        for node in map(_parse_message, _parse_message(data)[_GRAPH_NODE])
        for entry in map(_parse_message, node[_NODE_ATTRIBUTE])
        if entry[_ENTRY_KEY] == [b"value"]
        for tensor_proto in _parse_message(entry[_ENTRY_VALUE][0])[_ATTRIBUTE_TENSOR]
    }


def _decode_tensor(tensor_proto: bytes) -> Tensor:
    fields = _parse_message(tensor_proto)
    dtype, _ = _read_varint(fields[_TENSOR_DTYPE][0])
    if dtype != _DTYPE_FLOAT32:
        raise ValueError(f"the tensor has dtype {dtype}, expected {_DTYPE_FLOAT32} (float32)")
    dimensions = _parse_message(fields[_TENSOR_SHAPE][0])[_SHAPE_DIMENSION]
    shape = [_read_varint(_parse_message(dimension)[_DIMENSION_SIZE][0])[0] for dimension in dimensions]
    # A one-element tensor is stored as a packed float list, which has the same layout as the raw content.
    content = b"".join(fields[_TENSOR_CONTENT] or fields[_TENSOR_FLOAT_VALUES])
    return torch.tensor(np.frombuffer(content, "<f4").reshape(shape))


def read_hifill_graph(data: bytes) -> dict[str, Tensor]:
    """Return HiFill's parameters under the keys of `hifill.py`, with kernels as (out, in, height, width)."""
    state = {}
    for node_name, tensor_proto in _parse_tensor_protos(data).items():
        keys = _HIFILL_COARSE_KEYS if node_name.startswith("c_") else _HIFILL_REFINEMENT_KEYS
        for suffix, key in keys.items():
            if node_name.endswith(suffix):
                # An upsampling layer's scope is `NAME/NAME_conv`, and some double an underscore.
                layer_name = node_name.removesuffix(suffix).partition("/")[0].replace("__", "_")
                tensor = _decode_tensor(tensor_proto)
                state[f"{layer_name}.{key}"] = tensor.permute(3, 2, 0, 1) if tensor.ndim == 4 else tensor
    return state
