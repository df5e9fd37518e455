"""The plug-ins' client of the bridge process: wire format, request builders and process handling. See docs/bridge.md.

The installer copies this file into each plug-in, where it runs on the editor's own Python. That may be 2.7, and has
only the standard library.
"""

from __future__ import unicode_literals

import io
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections import namedtuple

MYPY = False
if MYPY:
    from typing import IO, Any, Callable, ContextManager, Iterator, Sequence

    Bytes = bytes | bytearray | memoryview

VERSION = 1
MANIFEST_NAME = "markpaint.json"
CHANNELS = ("Y", "YA", "RGB", "RGBA", "BGRA")
SAMPLE_BYTES = {"u8": 1, "u16": 2, "u32": 4, "half": 2, "float": 4}
CHUNK_BYTES = 1 << 20
# A result layer's name starts with the entry for its report's `protected`. Saved documents hold these names.
LAYER_PREFIXES = {True: "Protected (", False: "Not protected ("}
_MAX_HEADER_BYTES = 1 << 20
_REINSTALL_HINT = (
    "Run `markpaint install-plugins`, or `python install.py` if that command is gone, and restart the editor."
)
_SANDBOX_HINT = " In a Flatpak or Snap editor, markpaint needs a Python in your home directory: see docs/gimp.md."
_EDITOR_VARIABLE_PREFIXES = ("PYTHON", "LD_", "DYLD_", "QT_", "__PYVENV")
_CREATE_NO_WINDOW = 0x08000000
_F_SETNOSIGPIPE = 73
# The engine changes no pixel farther than _CONTEXT_MARGIN from a mask, unless no side exceeds _CROP_TRIGGER_SIZE.
_CROP_TRIGGER_SIZE = 800
_CONTEXT_MARGIN = 384


class LinkError(Exception):
    """A failure with a `message` for the user, and an error `code`."""

    def __init__(self, message, code="failed"):
        # type: (str, str) -> None
        Exception.__init__(self, message)
        self.message, self.code = message, code


class Box(namedtuple("Box", "left top right bottom")):
    """Corners in canvas pixels, ends excluded, as in `markpaint.imaging.geometry`, which an editor cannot import."""

    @classmethod
    def from_xywh(cls, x, y, width, height):
        # type: (int, int, int, int) -> Box
        return cls(x, y, x + width, y + height)

    @property
    def size(self):
        # type: () -> tuple[int, int]
        return max(0, self.right - self.left), max(0, self.bottom - self.top)

    @property
    def xywh(self):
        # type: () -> tuple[int, int, int, int]
        """The form that the wire format and both editors' APIs take."""
        return self.left, self.top, self.size[0], self.size[1]

    @property
    def area(self):
        # type: () -> int
        return self.size[0] * self.size[1]

    def __and__(self, other):
        # type: (Box) -> Box
        return Box(*list(map(max, self[:2], other[:2])) + list(map(min, self[2:], other[2:])))


# The wire format, which is the same in both directions.


def _count_bytes(box, channels, depth):
    # type: (Box, str, str) -> int
    return box.area * len(channels) * SAMPLE_BYTES[depth]


class Frame(object):
    """Pixel rows without padding, of little-endian samples with straight alpha. No ICC `profile` means sRGB."""

    def __init__(self, data, box, channels, depth="u8", profile=None):
        # type: (Bytes, Box, str, str, bytes | None) -> None
        if len(data) != _count_bytes(box, channels, depth):
            raise LinkError("The editor returned {} bytes for {} x {} pixels.".format(len(data), *box.size))
        self.data, self.box, self.channels, self.depth, self.profile = data, box, channels, depth, profile

    def equals(self, other):
        # type: (Frame | None) -> bool
        return other is not None and vars(self) == vars(other)

    def crop(self, box):
        # type: (Box) -> Frame
        """A copy of `box`, which must lie inside `self.box`."""
        pixel_bytes = len(self.channels) * SAMPLE_BYTES[self.depth]
        stride, row_bytes = self.box.size[0] * pixel_bytes, box.size[0] * pixel_bytes
        origin = (box.top - self.box.top) * stride + (box.left - self.box.left) * pixel_bytes
        offsets = (origin + row * stride for row in range(box.size[1]))
        data = bytearray().join(self.data[offset : offset + row_bytes] for offset in offsets)
        return Frame(data, box, self.channels, self.depth, self.profile)


class Message(object):
    def __init__(self, kind, body=None, frames=None):
        # type: (str, dict[str, Any] | None, dict[str, Frame] | None) -> None
        self.kind, self.body, self.frames = kind, body or {}, frames or {}


def encode_message(message):
    # type: (Message) -> list[Bytes]
    """The buffers to write, in order. Pixel data is not copied."""
    descriptors = []
    parts = []  # type: list[Bytes]
    for name, frame in message.frames.items():
        profile = frame.profile or b""
        descriptors.append([name, frame.box.xywh, frame.channels, frame.depth, len(profile)])
        parts += [frame.data, profile]
    header = {"version": VERSION, "kind": message.kind, "body": message.body, "frames": descriptors}
    parts.insert(0, json.dumps(header).encode("ascii") + b"\n")
    return [part for part in parts if part]


class Decoder(object):
    """An incremental parser of a byte stream in chunks of any size. It is unusable after a LinkError."""

    def __init__(self):
        # type: () -> None
        self._buffer = bytearray()
        self._header = None  # type: dict[str, Any] | None
        self._sizes = []  # type: list[int]
        self._parts = []  # type: list[bytearray]

    def feed(self, chunk):
        # type: (bytes) -> list[Message]
        """The messages that `chunk` completes."""
        messages = []  # type: list[Message]
        offset = 0
        while True:
            if self._header is None:
                end = chunk.find(b"\n", offset) + 1
                self._buffer += chunk[offset : end or len(chunk)]
                if len(self._buffer) > _MAX_HEADER_BYTES:
                    raise _create_protocol_error("the header exceeds {} bytes".format(_MAX_HEADER_BYTES))
                if not end:
                    return messages
                self._header, self._sizes = _parse_header(self._buffer)
                self._buffer, offset = bytearray(), end
            while len(self._parts) < len(self._sizes):
                # The buffer grows as bytes arrive, so a false size in the header allocates nothing.
                end = offset + self._sizes[len(self._parts)] - len(self._buffer)
                self._buffer += chunk[offset:end]
                if end > len(chunk):
                    return messages
                self._parts.append(self._buffer)
                self._buffer, offset = bytearray(), end
            frames = {
                name: Frame(data, Box.from_xywh(*xywh), channels, depth, bytes(profile) or None)
                for (name, xywh, channels, depth, _), data, profile in zip(
                    self._header["frames"], self._parts[::2], self._parts[1::2]
                )
            }
            messages.append(Message(self._header["kind"], self._header["body"], frames))
            self._header, self._parts = None, []


def _create_protocol_error(cause):
    # type: (object) -> LinkError
    return LinkError("Protocol error between the plug-in and markpaint: {}. {}".format(cause, _REINSTALL_HINT))


def _parse_header(line):
    # type: (bytearray) -> tuple[dict[str, Any], list[int]]
    """The header, and the byte counts of the parts that follow it."""
    text_type = type("")
    try:
        header, sizes = json.loads(line.decode("utf-8")), []
        if header["version"] != VERSION:
            raise ValueError("version is {!r}, expected {}".format(header["version"], VERSION))
        if [type(header[key]) for key in ("kind", "body", "frames")] != [text_type, dict, list]:
            raise ValueError("kind, body or frames has the wrong type")
        for name, xywh, channels, depth, profile_bytes in header["frames"]:
            if type(name) is not text_type or type(profile_bytes) is not int or profile_bytes < 0:
                raise ValueError("a frame's name or profile size is invalid")
            if channels not in CHANNELS or depth not in SAMPLE_BYTES:
                raise ValueError("a frame's channels or depth is unknown")
            if [type(value) for value in xywh] != [int] * 4 or min(xywh[2:]) < 0:
                raise ValueError("a frame's box is not four integers with a non-negative size")
            sizes += [_count_bytes(Box.from_xywh(*xywh), channels, depth), profile_bytes]
    # Python 2 has no RecursionError, only its base class.
    except (ValueError, TypeError, KeyError, RuntimeError) as error:
        raise _create_protocol_error(error)
    return header, sizes


def read_messages(descriptor):
    # type: (int) -> Iterator[Message]
    """Each message of a pipe, until end of file."""
    decoder = Decoder()
    for chunk in iter(lambda: os.read(descriptor, CHUNK_BYTES), b""):
        for message in decoder.feed(chunk):
            yield message


# Building requests.

# `handle` is the editor's own layer object.
Layer = namedtuple("Layer", "handle name box")


class Document(object):
    """The interface that each editor implements for its images."""

    canvas = Box(0, 0, 0, 0)

    def read_selection(self):
        # type: () -> Frame | None
        """One channel over the selection's bounds, or None if nothing is selected."""
        raise NotImplementedError

    def get_active_layer(self):
        # type: () -> Layer | None
        raise NotImplementedError

    def read_layer(self, box=None):
        # type: (Box | None) -> Frame | None
        """The active layer in `box` (default: its bounds), padded with transparency. None if it cannot be read."""
        raise NotImplementedError

    def read_visible(self, box):
        # type: (Box) -> Frame
        """The flattened image in `box`."""
        raise NotImplementedError

    def is_only_visible_layer(self, box):
        # type: (Box) -> bool
        """Comparing pixels accounts for every mask, filter, blend mode and group at once."""
        return self.read_visible(box).equals(self.read_layer(box))

    def list_clipped_layers(self):
        # type: () -> list[Layer]
        """The visible top-level layers that keep the alpha of their backdrop, as result layers do."""
        raise NotImplementedError

    def exclude_layers(self, layers):
        # type: (Sequence[Layer]) -> ContextManager[None]
        """A context in which `read_visible` renders without `layers`. It adds no undo step."""
        raise NotImplementedError

    def get_path(self):
        # type: () -> str
        """The file that the image was opened from or saved to, or an empty string."""
        raise NotImplementedError

    def read_metadata_xml(self):
        # type: () -> str
        """GIMP's serialised metadata or Krita's document information, or an empty string."""
        raise NotImplementedError


def compute_context_box(box, canvas):
    # type: (Box, Box) -> Box
    """The part of `canvas` that protecting `box` can change."""
    if max(canvas.size) <= _CROP_TRIGGER_SIZE:
        return canvas
    margin = _CONTEXT_MARGIN
    return Box(box.left - margin, box.top - margin, box.right + margin, box.bottom + margin) & canvas


def is_protection_name(name):
    # type: (str) -> bool
    return name.startswith(tuple(LAYER_PREFIXES.values()))


def find_protections(document, box):
    # type: (Document, Box) -> list[Layer]
    """The visible result layers that overlap `box`. A second perturbation over one would cancel it."""
    layers = document.list_clipped_layers()
    return [layer for layer in layers if is_protection_name(layer.name) and (layer.box & box).area]


def _get_mask_box(frames, canvas):
    # type: (dict[str, Frame], Box) -> Box
    mask = frames.get("selection") or frames.get("shape")
    return mask.box if mask else canvas


def find_replaced_layers(document, request):
    # type: (Document, Message) -> list[Layer]
    """The earlier protections that the result of `request` replaces."""
    return find_protections(document, _get_mask_box(request.frames, document.canvas))


def _read_shape(document):
    # type: (Document) -> dict[str, Frame]
    layer = document.get_active_layer()
    shape = document.read_layer() if layer and not is_protection_name(layer.name) else None
    return {"shape": shape} if shape else {}


def _drop_unset(options):
    # type: (dict[str, Any]) -> dict[str, Any]
    """An option that is None or empty takes its default."""
    return {name: value for name, value in options.items() if value not in (None, "")}


def _build_mask_request(kind, document, options):
    # type: (str, Document, dict[str, Any]) -> Message
    """A request with `options` and the frame that defines the watermark mask."""
    selection, anywhere = document.read_selection(), options.get("anywhere")
    if anywhere and selection:
        # The setting is saved between runs, and must not silently replace the protection of a selected mark.
        raise LinkError('"Whole image" takes no selection. Select nothing, or untick it under Advanced.', "bad_input")
    body = {"options": _drop_unset(options)}
    return Message(kind, body, {"selection": selection} if selection else {} if anywhere else _read_shape(document))


def build_estimate_request(document, options):
    # type: (Document, dict[str, Any]) -> Message
    request = _build_mask_request("estimate", document, options)
    request.body["size"] = document.canvas.size
    return request


def build_protect_request(document, options, target="original", keep_out=None, output=None):
    # type: (Document, dict[str, Any], str | Frame, Frame | None, dict[str, Any] | None) -> Message
    """`target` is `original`, a colour such as `#ff0000`, `file:` and a path, or a layer's pixels.

    With `output`, which holds `path` and `overwrite`, the request is an export for posting.
    """
    request, canvas = _build_mask_request("export" if output else "protect", document, options), document.canvas
    body, frames = request.body, request.frames
    replaced_layers = find_replaced_layers(document, request)
    with document.exclude_layers(replaced_layers):
        # A signature layer is sent with its backdrop, and a flattened copy needs every layer.
        is_layer_enough = "selection" in frames and not output and not options.get("site")
        picture = None
        if is_layer_enough and document.is_only_visible_layer(compute_context_box(frames["selection"].box, canvas)):
            picture = document.read_layer(canvas)
        frames["picture"] = picture or document.read_visible(canvas)
    body.update(source="layer" if picture else "visible", replaces=[layer.name for layer in replaced_layers])
    if keep_out:
        frames["keep_out"] = keep_out
    if isinstance(target, Frame):
        frames["target"] = target
    else:
        body["target"] = target
    if output:
        body.update(output, document_path=document.get_path(), metadata_xml=document.read_metadata_xml())
    return request


def build_retry_request(request, result):
    # type: (Message, Message) -> Message
    """The same job with the option overrides that `result` proposes."""
    options = _drop_unset(dict(request.body["options"], **result.body["report"]["retry"]))
    return Message(request.kind, dict(request.body, options=options), request.frames)


def build_save_request(result):
    # type: (Message) -> Message
    """Writes the file of an export that failed its check, and so was not written."""
    return Message("save", result.body["output"], {"file": result.frames["file"]})


def build_position_request(document, keep_out=None):
    # type: (Document, Frame | None) -> Message
    """The result's `offset` is the (dx, dy) to move the active layer by."""
    layer, frames = document.get_active_layer(), _read_shape(document)
    if not layer or not frames or document.read_selection():
        raise LinkError("Select nothing, and make active a transparent layer that holds only the mark.", "bad_input")
    protections = find_protections(document, layer.box)
    for name, excluded_layers in (("marked", protections), ("picture", protections + [layer])):
        with document.exclude_layers(excluded_layers):
            frames[name] = document.read_visible(document.canvas)
    if keep_out:
        frames["keep_out"] = keep_out
    return Message("position", {}, frames)


def create_baseline(request, result):
    # type: (Message, Message) -> Message
    """The state that `build_verify_request` needs: the mask, the unprotected context box, and the first verdicts."""
    frames = dict(request.frames)
    picture = frames.pop("picture")
    frames["original"] = picture.crop(compute_context_box(_get_mask_box(frames, picture.box), picture.box))
    verdicts = {remover["name"]: [remover["verdict"], remover["pull"]] for remover in result.body["report"]["removers"]}
    return Message("verify", dict(request.body, source="visible", size=picture.box.size, baseline=verdicts), frames)


def build_verify_request(document, baseline):
    # type: (Document, Message) -> Message
    if document.canvas.size != tuple(baseline.body["size"]):
        raise LinkError("The image has changed size since it was protected; protect it again.", "bad_input")
    return Message("verify", baseline.body, dict(baseline.frames, picture=document.read_visible(document.canvas)))


def require_unchanged(document, request, result):
    # type: (Document, Message, Message) -> None
    """Raise unless the pixels that the result layer depends on are still those of `request`."""
    picture, box = request.frames["picture"], Box.from_xywh(*result.body["context_box"])
    if document.canvas == picture.box:
        expected = picture.crop(box)
        with document.exclude_layers(find_replaced_layers(document, request)):
            if expected.equals(document.read_visible(box)):
                return
            if request.body["source"] == "layer" and expected.equals(document.read_layer(box)):
                if document.is_only_visible_layer(box):
                    return
            # A position-dependent filter renders a crop differently from the whole canvas.
            elif expected.equals(document.read_visible(document.canvas).crop(box)):
                return
    raise create_changed_error()


def create_changed_error():
    # type: () -> LinkError
    return LinkError("The image changed while it was being protected, so nothing was added. Protect it again.")


def suggest_output_path(document, site, options):
    # type: (Document, str, dict[str, Any]) -> str
    """The default path of an export for `site`. `options` are the bridge's declarations."""
    stem = os.path.splitext(document.get_path())[0] or "image"
    return "{}-{}{}".format(stem, site or "protected", options["site"]["extensions"].get(site, ".jpg"))


# Running the bridge process.


def _to_native_string(text):
    # type: (str) -> str
    """Python 2 takes process arguments as bytes."""
    if sys.version_info[0] == 2:
        return text.encode("mbcs" if os.name == "nt" else "utf-8")
    return text


def _create_installation_error(cause):
    # type: (str) -> LinkError
    is_sandboxed = "FLATPAK_ID" in os.environ or "SNAP" in os.environ
    return LinkError("{} {}{}".format(cause, _REINSTALL_HINT, _SANDBOX_HINT * is_sandboxed), "not_installed")


def read_manifest():
    # type: () -> dict[str, Any]
    """What the installer wrote beside this file: `python`, `environment`, `options` and `controls`."""
    path = os.path.join(os.path.dirname(os.path.abspath(__file__)), _to_native_string(MANIFEST_NAME))
    try:
        with io.open(path, "rb") as file:
            manifest = json.loads(file.read().decode("utf-8"))
        tables = {key: dict(manifest[key]) for key in ("environment", "options", "controls")}
        return dict(tables, python="" + manifest["python"])
    except (EnvironmentError, ValueError, TypeError, KeyError):
        raise _create_installation_error("The plug-in's {} is missing or invalid.".format(MANIFEST_NAME))


def get_command():
    # type: () -> list[str]
    python = read_manifest()["python"]
    if not os.path.isfile(_to_native_string(python)):
        raise _create_installation_error("markpaint's Python, {}, is missing.".format(python))
    # -I ignores the editor's PYTHONHOME and keeps its working directory off the import path.
    return [_to_native_string(argument) for argument in (python, "-I", "-m", "markpaint.editors")]


def get_environment():
    # type: () -> dict[str, str]
    """This process's environment, without the variables that point at the editor's own Python and libraries."""
    recorded = read_manifest()["environment"]
    environment = {_to_native_string(name): _to_native_string(value) for name, value in recorded.items()}
    prefixes = tuple(_to_native_string(prefix) for prefix in _EDITOR_VARIABLE_PREFIXES)
    environment.update((name, value) for name, value in os.environ.items() if not name.startswith(prefixes))
    return environment


def _create_exit_error(stderr):
    # type: (bytes) -> LinkError
    """The error for a bridge that exited without a result."""
    lines = stderr.decode("utf-8", "replace").strip().splitlines()
    if not lines:
        return LinkError("markpaint's bridge was stopped before it had a result; try again.", "bridge_lost")
    return _create_installation_error("markpaint's bridge failed ({}).".format(lines[-1].strip()))


def _block_sigpipe(pipe):
    # type: (IO[bytes]) -> None
    """Krita does not ignore SIGPIPE, so a write to an exited bridge would terminate the editor."""
    if sys.platform == "darwin":
        import fcntl

        fcntl.fcntl(pipe, _F_SETNOSIGPIPE, 1)
    elif hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])


def _write_message(message, pipe):
    # type: (Message, IO[bytes]) -> None
    _block_sigpipe(pipe)
    try:
        for part in encode_message(message):
            remaining = memoryview(part)
            while len(remaining):
                remaining = remaining[os.write(pipe.fileno(), remaining[:CHUNK_BYTES]) :]
    except EnvironmentError:
        # The bridge has exited early; its stdout or stderr holds the cause.
        return


class Bridge(object):
    """One bridge process, for one request. It starts at once, so that it loads while the editor reads pixels.

    The job is cancelled when this process exits. Use it as a context manager unless `run` is certain to be called.
    """

    def __init__(self):
        # type: () -> None
        command, environment = get_command(), get_environment()
        self._is_cancelled = False
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
                env=environment,
                # Python 2 cannot both redirect and close handles on Windows.
                close_fds=os.name != "nt" or sys.version_info[0] > 2,
                creationflags=_CREATE_NO_WINDOW if os.name == "nt" else 0,
            )
        except OSError as error:
            self._stderr.close()
            raise _create_installation_error("markpaint's Python cannot be started (errno {}).".format(error.errno))

    def __enter__(self):
        # type: () -> Bridge
        return self

    def __exit__(self, *error):
        # type: (*object) -> None
        self.cancel()
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout, self._stderr):
            assert stream
            stream.close()

    def cancel(self):
        # type: () -> None
        """Thread-safe and idempotent. The daemon cancels the job of a client that has disconnected."""
        self._is_cancelled = True
        try:
            if self._process.returncode is None:
                self._process.kill()
        except OSError:
            return

    def run(self, request, on_progress=None):
        # type: (Message, Callable[[str, float], object] | None) -> Message
        """Block until the result. `on_progress` gets a text and a fraction on [0, 1], and may raise to cancel."""
        assert self._process.stdin
        assert self._process.stdout
        with self:
            _write_message(request, self._process.stdin)
            for message in read_messages(self._process.stdout.fileno()):
                if message.kind == "error":
                    raise LinkError(message.body["message"], message.body["code"])
                if message.kind == "result":
                    return message
                if on_progress:
                    on_progress(message.body["text"], message.body["fraction"])
            if self._is_cancelled:
                raise LinkError("Cancelled.", "cancelled")
            self._process.wait()
            self._stderr.seek(0)
            raise _create_exit_error(self._stderr.read())
