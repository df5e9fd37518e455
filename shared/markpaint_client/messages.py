"""The wire format: a msgpack header, then one raw frame for each array. See docs/protocol.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgpack
import numpy as np

from markpaint_client.errors import CancelledError, InputError, MarkpaintError
from markpaint_client.pictures import DEPTHS, Picture, Pixels

PROTOCOL = 1
MAX_HEADER_BYTES = 256 * 1024
MAX_FRAMES = 64
MAX_FRAME_BYTES = 2_000_000_000
TERMINAL_MESSAGE_TYPES = ("result", "cancelled", "error")


@dataclass(frozen=True, eq=False)
class Message:
    type: str
    id: str
    body: dict[str, Any] = field(default_factory=dict)
    frames: dict[str, Pixels] = field(default_factory=dict)
    version: int = PROTOCOL


def encode(message: Message) -> list[bytes | memoryview]:
    """The message's parts. The arrays are not copied."""
    arrays = {
        name: np.ascontiguousarray(array, array.dtype.newbyteorder("<")) for name, array in message.frames.items()
    }
    for name, array in arrays.items():
        if array.nbytes > MAX_FRAME_BYTES:
            raise InputError(f"The {name} takes {array.nbytes:,} bytes, past the limit of {MAX_FRAME_BYTES:,}.")
    frames = [{"name": name, "depth": array.dtype.name, "shape": array.shape} for name, array in arrays.items()]
    header = {
        "version": message.version,
        "type": message.type,
        "id": message.id,
        "body": message.body,
        "frames": frames,
    }
    return [msgpack.packb(header), *(array.data.cast("B") for array in arrays.values())]


def decode(parts: Sequence[bytes | memoryview]) -> Message:
    """Raises InputError if `parts` is not a valid message."""
    try:
        if len(parts[0]) > MAX_HEADER_BYTES or len(parts) > 1 + MAX_FRAMES:
            raise ValueError("the header is too long, or there are too many frames")
        header = msgpack.unpackb(parts[0], max_array_len=4096, max_map_len=64, max_ext_len=0)
        frames = {}
        for frame, data in zip(header.get("frames", []), parts[1:], strict=True):
            if frame["depth"] not in DEPTHS or min(frame["shape"]) < 1:
                raise ValueError("a frame has an unknown depth or an empty shape")
            frames[str(frame["name"])] = np.frombuffer(data, np.dtype(frame["depth"]).newbyteorder("<")).reshape(
                frame["shape"]
            )
        message = Message(header["type"], header["id"], header.get("body", {}), frames, header["version"])
        if list(map(type, (message.type, message.id, message.body, message.version))) != [str, str, dict, int]:
            raise ValueError("a header field has the wrong type")
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise InputError(f"The message is malformed: {error}.") from error
    return message


def convert_picture_to_frames(name: str, picture: Picture) -> dict[str, Pixels]:
    profile = {f"{name}.icc": np.frombuffer(picture.profile, np.uint8)} if picture.profile else {}
    return {name: picture.pixels} | profile


def read_picture_frames(frames: Mapping[str, Pixels], name: str) -> Picture:
    profile = frames.get(f"{name}.icc")
    return Picture(frames[name], None if profile is None else profile.tobytes())


def create_error_message(job_id: str, error: MarkpaintError) -> Message:
    """The message that ends the job with this error."""
    message_type = "cancelled" if isinstance(error, CancelledError) else "error"
    return Message(message_type, job_id, {"code": error.code, "message": str(error)})


def parse_error_message(message: Message) -> MarkpaintError:
    """The error that `failure` put in the message."""
    text, code = message.body["message"], message.body["code"]
    if code == "cancelled":
        return CancelledError(text)
    return InputError(text) if code == "bad_input" else MarkpaintError(text, code)
