"""List a batch's input images and their masks. Every entry that is not an input is listed with the reason."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from markpaint.batch.files import fold_name, hash_json
from markpaint.imaging.formats import RAW_EXTENSIONS, RAW_FILE_REASON
from markpaint.imaging.reading import INPUT_EXTENSIONS
from markpaint_client.errors import InputError

_SYSTEM_DIRECTORY_PATTERNS = {
    "holds deleted files": (
        *("#recycle", "$recycle.bin", "@recycle", "recycler", "recycle bin"),
        *("trash", "trashbox", "network trash folder", "lost+found"),
    ),
    "holds thumbnails or previews": ("@eadir", "@__thumb", "__macosx", "*.lrdata", "*.cocatalog", "captureone"),
    "holds snapshots or system files": (
        *("#snapshot", "~snapshot", "@recently-snapshot", "@sharesnap", "@tmp"),
        *("system volume information", "temporary items"),
    ),
}
"""Directories that file servers, operating systems and photo editors create, as case-folded glob patterns."""
_NON_IMAGE_REASONS = dict.fromkeys(RAW_EXTENSIONS, RAW_FILE_REASON.removeprefix("it ")) | {
    ".xmp": "is a sidecar, whose credits go into the picture of its name"
}
_OWN_OUTPUT_REASON = "is an output of markpaint"


@dataclass(frozen=True)
class InputFile:
    root: Path
    """The directory that was named, or the parent of the file that was named."""
    name: str
    """Relative to `root`, with forward slashes."""
    root_key: str
    """A hash of `root`'s real path, which distinguishes two directories with the same file names."""

    @property
    def path(self) -> Path:
        return self.root / self.name


@dataclass(frozen=True)
class Listing:
    images: list[InputFile] = field(default_factory=list)
    ignored: list[tuple[InputFile, str]] = field(default_factory=list)
    """Files and whole directories, each with a reason that completes the sentence "It ..."."""
    unreadable_directories: list[InputFile] = field(default_factory=list)


def _get_ignore_reason(path: Path, excluded_paths: set[str]) -> str | None:
    if path.name.startswith(".") and path.name != "..":
        return "is hidden"
    if os.path.realpath(path) in excluded_paths:
        return "is the logo, the target or a mask"
    if not path.is_dir():
        if path.suffix.lower() in _NON_IMAGE_REASONS:
            return _NON_IMAGE_REASONS[path.suffix.lower()]
        is_image = path.suffix.lower() in INPUT_EXTENSIONS and not path.is_fifo()
        return None if is_image else "is not in a picture format that markpaint reads"
    for reason, patterns in _SYSTEM_DIRECTORY_PATTERNS.items():
        if any(fnmatchcase(fold_name(path.name), pattern) for pattern in patterns):
            return reason
    return None


def list_inputs(
    paths: Sequence[Path], excluded_paths: Iterable[Path] = (), is_own_output: Callable[[Path], bool] = lambda _: False
) -> Listing:
    """List files and, recursively, directories.

    Several `paths` are filtered like a directory's entries, since they usually come from a shell glob.
    """
    listing, excluded = Listing(), {os.path.realpath(path) for path in excluded_paths}
    seen_paths: set[Path] = set()

    def visit(entry: InputFile, real_root: Path, *, is_filtered: bool = True) -> None:
        path = entry.path
        reason = _get_ignore_reason(path, excluded) if is_filtered else None
        if real_root / entry.name in seen_paths:
            reason = "is named twice"
        elif entry.name != "." and path.is_dir() and (path.is_symlink() or path.is_junction()):
            reason = "is a link to a directory; name it as an input to include it"
        seen_paths.add(real_root / entry.name)
        if reason:
            listing.ignored.append((entry if entry.name != "." else InputFile(path.parent, path.name, ""), reason))
        elif not path.is_dir():
            listing.images.append(entry)
        else:
            try:
                children = sorted(path.iterdir(), key=lambda child: (child.is_dir(), child.name))
            except OSError:
                listing.unreadable_directories.append(entry)
                return
            for child in children:
                visit(
                    InputFile(entry.root, PurePosixPath(entry.name, child.name).as_posix(), entry.root_key), real_root
                )

    for path in paths:
        if not os.path.lexists(path):
            raise InputError(f"There is no file or directory {path}.")
        root, name = (path, ".") if path.is_dir() else (path.parent, path.name)
        real_root = os.path.realpath(root)
        visit(InputFile(root, name, hash_json(real_root)), Path(real_root), is_filtered=len(paths) > 1)
    # If there is nothing else, the outputs were named on purpose.
    if originals := [image for image in listing.images if not is_own_output(image.path)]:
        own_outputs = sorted(set(listing.images) - set(originals), key=lambda image: image.name)
        listing.ignored.extend((image, _OWN_OUTPUT_REASON) for image in own_outputs)
        listing.images[:] = originals
    return listing


class MaskSource:
    """One mask file for all images, or a directory with a file for each image's name, with any extension."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_shared = not path.is_dir()
        self._names_by_stem: dict[str, list[str]] = defaultdict(list)
        for mask in [] if self._is_shared else list_inputs([path]).images:
            self._names_by_stem[fold_name(PurePosixPath(mask.name).with_suffix(""))].append(mask.name)

    def find_mask(self, name: str) -> Path | None:
        if self._is_shared:
            return self.path
        # a.jpg.png is the mask of a.jpg only, whereas a.png also matches a.tif.
        stem = PurePosixPath(name).with_suffix("")
        matches = self._names_by_stem.get(fold_name(name)) or self._names_by_stem.get(fold_name(stem), [])
        matches = [name] if name in matches else matches
        if len(matches) > 1:
            raise InputError(
                f"Both {matches[0]} and {matches[1]} in {self.path} could be the mask of {name}; keep one."
            )
        return self.path / matches[0] if matches else None
