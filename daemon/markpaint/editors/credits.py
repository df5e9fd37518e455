"""The metadata of an exported file: that of the document's source file, and the credits that the editor holds."""

import base64
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from PIL import ExifTags, Image

from markpaint.imaging.metadata import Metadata, clean_metadata
from markpaint.imaging.reading import read_image
from markpaint_client import InputError

_GIMP_TAGS = {
    "Author": ("Xmp.dc.creator", "Iptc.Application2.Byline", "Exif.Image.Artist"),
    "Copyright": ("Xmp.dc.rights", "Iptc.Application2.Copyright", "Exif.Image.Copyright"),
}
"""In order of precedence: GIMP's metadata editor writes XMP."""
_KRITA_ANONYMOUS = "Unknown"
_XMP_LANGUAGE_PREFIX = re.compile(r'lang="[^"]*" ')


def _parse_gimp_credits(root: ElementTree.Element) -> dict[str, str]:
    tags = {}
    for tag in root.iter("tag"):
        text = tag.text or ""
        text = base64.b64decode(text).decode("latin-1") if tag.get("encoding") == "base64" else text
        tags[tag.get("name")] = _XMP_LANGUAGE_PREFIX.sub("", text).strip()
    return {key: next(filter(None, map(tags.get, names)), "") for key, names in _GIMP_TAGS.items()}


def _parse_krita_credits(root: ElementTree.Element) -> dict[str, str]:
    def get_text(tag: str) -> str:
        return root.findtext(f".//{{*}}{tag}", "").strip()

    # `full-name` is the nickname of the active author profile.
    real_name = f"{get_text('creator-first-name')} {get_text('creator-last-name')}".strip()
    author = real_name or get_text("full-name") or get_text("initial-creator")
    return {"Author": "" if author == _KRITA_ANONYMOUS else author, "Copyright": get_text("license")}


def has_credits(metadata: Metadata) -> bool:
    return bool(metadata.xmp or metadata.exif.keys() & {ExifTags.Base.Artist, ExifTags.Base.Copyright})


def collect_metadata(metadata_xml: str, document_path: str) -> Metadata:
    """GIMP imports a file's credits and lets users edit them, so its values win. Krita's only fill empty fields."""
    metadata = Metadata()
    # An XCF or KRA file, or an unsaved document, has no readable source.
    with suppress(InputError):
        metadata = read_image(Path(document_path)).metadata if document_path else metadata
    try:
        root = ElementTree.fromstring(metadata_xml)
    except ElementTree.ParseError:
        return metadata
    is_gimp = root.tag == "metadata"
    credits = clean_metadata(Image.Exif(), (_parse_gimp_credits if is_gimp else _parse_krita_credits)(root), False)
    for tag, value in credits.exif.items():
        if is_gimp and metadata.exif.get(tag, value) != value:
            # The source's XMP, IPTC and text chunks would contradict the edited credit.
            metadata = replace(metadata, xmp=b"", iptc=b"", texts={})
        if is_gimp or tag not in metadata.exif:
            metadata.exif[tag] = value
    return metadata
