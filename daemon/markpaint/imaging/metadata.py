"""A file's metadata, without what an output must not carry: thumbnails, the orientation, GPS and personal data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from markpaint.imaging.exif import Tag, clean_exif
from markpaint.imaging.iptc import RESOURCE_ID, clean_iptc, get_iptc_texts
from markpaint.imaging.xmp import clean_xmp, get_xmp_texts, read_person_names

Info = Mapping[str, Any]
"""A file's fields under Pillow's names for them; IPTC's bytes under `iptc`, and a sidecar's under `sidecar_xmp`."""
_KEPT_PNG_TEXT_KEYS = ("Title", "Author", "Description", "Copyright", "Disclaimer", "Source")
_CREDIT_SOURCES = {
    Tag.Copyright: ((2, 116), "Copyright", "dc:rights"),
    Tag.Artist: ((2, 80), "Author", "dc:creator"),
}
"""For each EXIF credit tag, the equivalent IPTC dataset, PNG text key and XMP property."""


@dataclass(frozen=True)
class Metadata:
    exif: Image.Exif = field(default_factory=Image.Exif)
    xmp: bytes = b""
    iptc: bytes = b""
    texts: dict[str, str] = field(default_factory=dict)
    """A PNG's text chunks."""
    dpi: tuple[float, float] | None = None
    png_colour: Mapping[bytes, bytes] = field(default_factory=dict)
    """The chunks with which a PNG described its colours in place of a profile."""
    panorama_size: tuple[int, int] | None = None
    """The (width, height) that the GPano properties in `xmp` describe. At any other size they are not written."""


def get_pillow_info(image: Image.Image) -> dict[str, Any]:
    info = {str(key): value for key, value in image.info.items()}
    return info | {"iptc": info.get("photoshop", {}).get(RESOURCE_ID, b"")}


def clean_metadata(exif: Image.Exif, info: Info, keep_gps: bool, *, keep_personal: bool = False) -> Metadata:
    """`keep_personal` keeps serial numbers, the camera's owner, comments, addresses and the names of people shown."""
    source_xmp = info.get("xmp") or b""
    # Photo managers copy the name of each tagged face into the keywords.
    excluded_keywords = set() if keep_personal else read_person_names(source_xmp)
    texts = {key: str(info[key]) for key in _KEPT_PNG_TEXT_KEYS if info.get(key)}
    iptc = clean_iptc(info.get("iptc", b""), excluded_keywords, keep_gps=keep_gps, keep_personal=keep_personal)
    xmp = clean_xmp(
        source_xmp, info.get("sidecar_xmp", b""), excluded_keywords, keep_gps=keep_gps, keep_personal=keep_personal
    )
    # Every output format supports EXIF; not all support IPTC or text chunks, and many viewers ignore XMP.
    credits: dict[int, bytes] = {
        tag: credit.encode()
        for tag, (dataset_key, text_key, xmp_name) in _CREDIT_SOURCES.items()
        if (
            credit := "; ".join(get_iptc_texts(iptc, dataset_key))
            or texts.get(text_key)
            or "; ".join(get_xmp_texts(xmp, xmp_name))
        )
    }
    dpi_x, dpi_y = map(float, info.get("dpi") or (0, 0))
    return Metadata(
        clean_exif(exif, credits, excluded_keywords, keep_gps=keep_gps, keep_personal=keep_personal),
        xmp,
        iptc,
        texts,
        # JFIF stores each as a uint16, and 1 means "not set".
        (dpi_x, dpi_y) if 1 < dpi_x < 2**16 - 1 and 1 < dpi_y < 2**16 - 1 else None,
        info.get("png_colour", {}),
    )
