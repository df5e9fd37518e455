"""XMP: keep the descriptive and rights properties. The others hold thumbnails, GPS data and the editing history."""

from bisect import bisect_right
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from markpaint.imaging.iptc import get_iptc_texts

_KEPT_NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "plus": "http://ns.useplus.org/ldf/xmp/1.0/",
    "cc": "http://creativecommons.org/ns#",
    "GPano": "http://ns.google.com/photos/1.0/panorama/",
}
_NAMESPACES = _KEPT_NAMESPACES | {
    "x": "adobe:ns:meta/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xml": "http://www.w3.org/XML/1998/namespace",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
}
# Some readers match the customary prefix, not the namespace.
for _prefix, _namespace in _NAMESPACES.items():
    ElementTree.register_namespace(_prefix, _namespace)


def _qualify_names(*names: str) -> tuple[str, ...]:
    """Convert each `prefix:name` to ElementTree's `{namespace}name`."""
    return tuple(f"{{{_NAMESPACES[prefix]}}}{name}" for prefix, name in (prefixed.split(":") for prefixed in names))


_ROOT, _GRAPH, _DESCRIPTION, _ITEM = _qualify_names("x:xmpmeta", "rdf:RDF", "rdf:Description", "rdf:li")
_ABOUT, _LANGUAGE = _qualify_names("rdf:about", "xml:lang")
_KEPT_PREFIXES = _qualify_names(
    *(f"{prefix}:" for prefix in _KEPT_NAMESPACES),
    *("tiff:Artist", "tiff:Copyright", "xmp:CreateDate", "xmp:Rating", "xmp:Label"),
)
_STALE_PREFIXES = _qualify_names(
    *("photoshop:ICCProfile", "photoshop:ColorMode", "photoshop:DocumentAncestors", "photoshop:History"),
    *("photoshop:TextLayers", "photoshop:LegacyIPTCDigest", "dc:format"),
)
_LOCATION_PREFIXES = _qualify_names(
    *("exif:GPS", "Iptc4xmpCore:Location", "Iptc4xmpExt:Sublocation", "Iptc4xmpExt:GPS"),
    *("Iptc4xmpExt:LocationName", "Iptc4xmpExt:LocationId"),
)
"""Anything more precise than a city."""
_PERSONAL_PREFIXES = _qualify_names(
    *("Iptc4xmpCore:CiAdrExtadr", "Iptc4xmpCore:CiAdrPcode", "Iptc4xmpCore:CiTelWork"),
    *("Iptc4xmpExt:Person", "Iptc4xmpExt:ImageRegion", "Iptc4xmpExt:ModelAge", "Iptc4xmpExt:AddlModelInfo"),
    *("Iptc4xmpExt:DigImageGUID", "plus:LicensorStreetAddress", "plus:LicensorExtendedAddress"),
    *("plus:LicensorPostalCode", "plus:LicensorTelephone", "plus:Licensee", "plus:EndUser"),
    *("plus:ModelReleaseID", "plus:PropertyReleaseID", "plus:MinorModelAgeDisclosure"),
)
_SIDECAR_PREFIXES = _qualify_names(
    *("dc:creator", "dc:rights", "xmpRights:", "cc:", "plus:", "tiff:Artist", "tiff:Copyright"),
    *("photoshop:Credit", "photoshop:Source", "photoshop:AuthorsPosition", "Iptc4xmpCore:CreatorContactInfo"),
)
"""Credits only: a sidecar also holds a catalogue's working notes."""
_PERSON_NAME_TAGS = _qualify_names(
    "Iptc4xmpExt:PersonInImage", "Iptc4xmpExt:PersonName", "mwg-rs:Name", "MPReg:PersonDisplayName"
)
_KEYWORDS, _PANORAMA_PREFIX = _qualify_names("dc:subject", "GPano:")
_MAX_SIDECAR_BYTES = 16 * 2**20
_IPTC_TO_XMP = {
    (2, 5): ("dc:title", "rdf:Alt"),
    (2, 25): ("dc:subject", "rdf:Bag"),
    (2, 40): ("photoshop:Instructions",),
    (2, 80): ("dc:creator", "rdf:Seq"),
    (2, 110): ("photoshop:Credit",),
    (2, 115): ("photoshop:Source",),
    (2, 116): ("dc:rights", "rdf:Alt"),
    (2, 120): ("dc:description", "rdf:Alt"),
}
_MAX_BYTES = 65_000
"""A JPEG segment holds at most 65,533 bytes."""


def _parse_properties(packet: bytes) -> list[Element]:
    """The top-level properties as elements, including those serialised as attributes. Empty if malformed."""
    try:
        root = ElementTree.fromstring(packet.strip(b"\0 \r\n"))
    except ElementTree.ParseError, ValueError, LookupError:
        return []
    properties: list[Element] = []
    for description in (child for graph in root.iter(_GRAPH) for child in graph):
        for name, value in description.items():
            properties.append(Element(name))
            properties[-1].text = value
        properties += description
    return properties


def _build_packet(properties: list[Element]) -> bytes:
    root = Element(_ROOT)
    description = SubElement(SubElement(root, _GRAPH), _DESCRIPTION, {_ABOUT: ""})
    description.extend(properties)
    body = ElementTree.tostring(root, "unicode")
    packet = f'<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>{body}<?xpacket end="w"?>'
    return packet.encode() if properties else b""


def _get_texts(element: Element) -> list[str]:
    return [text.strip() for text in element.itertext() if text.strip()]


def get_xmp_texts(packet: bytes, name: str) -> list[str]:
    """The distinct values of the top-level property `name`, such as "dc:creator"."""
    matches = (element for element in _parse_properties(packet) if element.tag in _qualify_names(name))
    return list(dict.fromkeys(text for element in matches for text in _get_texts(element)))


def read_xmp_orientation(packet: bytes) -> int | None:
    values = get_xmp_texts(packet, "tiff:Orientation")
    return int(values[0]) if values and values[0] in tuple("12345678") else None


def read_person_names(packet: bytes) -> set[str]:
    """The case-folded names of the people shown, from IPTC's fields and from face regions."""
    names: list[str] = []
    for element in (descendant for root in _parse_properties(packet) for descendant in root.iter()):
        names += _get_texts(element) if element.tag in _PERSON_NAME_TAGS else []
        names += (value for name, value in element.items() if name in _PERSON_NAME_TAGS)
    return {name.strip().casefold() for name in names}


def is_panorama(packet: bytes) -> bool:
    return any(element.tag.startswith(_PANORAMA_PREFIX) for element in _parse_properties(packet))


def remove_panorama_properties(packet: bytes) -> bytes:
    properties = _parse_properties(packet)
    return _build_packet([element for element in properties if not element.tag.startswith(_PANORAMA_PREFIX)])


def find_sidecar_path(image_path: Path) -> Path | None:
    """photo.jpg.xmp, as darktable and digiKam name it, or else Adobe's photo.xmp."""
    names = (stem + extension for stem in (image_path.name, image_path.stem) for extension in (".xmp", ".XMP"))
    return next((path for path in map(image_path.with_name, names) if path.is_file()), None)


def read_sidecar(image_path: Path) -> bytes:
    """The sidecar's XMP packet. Empty if there is none, or it is unreadable or implausibly large."""
    with suppress(OSError):
        if (path := find_sidecar_path(image_path)) and path.stat().st_size <= _MAX_SIDECAR_BYTES:
            return path.read_bytes()
    return b""


def _merge_sidecar_credits(properties: list[Element], sidecar_packet: bytes) -> list[Element]:
    """An embedded property takes precedence, unless it is blank."""
    populated_tags = {
        element.tag
        for element in properties
        if _get_texts(element) or any(descendant.attrib.keys() - {_LANGUAGE} for descendant in element.iter())
    }
    credits = {
        element.tag: element
        for element in _parse_properties(sidecar_packet)
        if element.tag.startswith(_SIDECAR_PREFIXES) and element.tag not in populated_tags
    }
    return [*(element for element in properties if element.tag not in credits), *credits.values()]


def clean_xmp(
    packet: bytes, sidecar_packet: bytes, excluded_keywords: Collection[str], *, keep_gps: bool, keep_personal: bool
) -> bytes:
    """The publishable properties of `packet`, and the credits that only its sidecar has.

    `excluded_keywords` are case-folded.
    """
    included = _KEPT_PREFIXES + (_LOCATION_PREFIXES if keep_gps else ())
    excluded = (
        _STALE_PREFIXES + (() if keep_gps else _LOCATION_PREFIXES) + (() if keep_personal else _PERSONAL_PREFIXES)
    )
    properties = [
        element
        for element in _merge_sidecar_credits(_parse_properties(packet), sidecar_packet)
        if element.tag.startswith(included) and not element.tag.startswith(excluded)
    ]
    # Locations and contact details are structures, whose fields are nested elements or attributes.
    for element in [descendant for root in properties for descendant in root.iter()]:
        element[:] = [child for child in element if not child.tag.startswith(excluded)]
        element.attrib = {name: value for name, value in element.items() if not name.startswith(excluded)}
    for bag in (child for root in properties if root.tag == _KEYWORDS for child in root):
        bag[:] = [item for item in bag if (item.text or "").strip().casefold() not in excluded_keywords]
    return _build_packet(_limit_packet_size(properties))


def _limit_packet_size(properties: list[Element]) -> list[Element]:
    """Drop the largest properties until the packet fits in `_MAX_BYTES`."""
    if len(_build_packet(properties)) <= _MAX_BYTES:
        return properties
    by_size = sorted(properties, key=lambda element: len(ElementTree.tostring(element)))
    counts = range(1, len(by_size) + 1)
    return by_size[: bisect_right(counts, _MAX_BYTES, key=lambda count: len(_build_packet(by_size[:count])))]


def merge_iptc_into_xmp(packet: bytes, iptc: bytes) -> bytes:
    """Add the IPTC fields that `packet` lacks, for a format that does not support IPTC."""
    properties = _parse_properties(packet)
    for key, path in _IPTC_TO_XMP.items():
        name, *container = _qualify_names(*path)
        texts = ["".join(filter(str.isprintable, " ".join(text.split()))) for text in get_iptc_texts(iptc, key)]
        if not texts or any(element.tag == name for element in properties):
            continue
        properties.append(element := Element(name))
        if container:
            items = SubElement(element, container[0])
            for text in texts:
                SubElement(items, _ITEM, {_LANGUAGE: "x-default"} if path[1] == "rdf:Alt" else {}).text = text
        else:
            element.text = texts[0]
    return _build_packet(properties)
