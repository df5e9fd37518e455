"""IPTC's binary records, and the Photoshop resource that most files wrap them in."""

import struct
from collections.abc import Collection, Iterator

DatasetKey = tuple[int, int]
"""(record number, dataset number)."""
RESOURCE_ID = 0x0404
_RESOURCE_START = b"8BIM" + struct.pack(">H", RESOURCE_ID)
_MARKER = 0x1C
_FIRST_PREVIEW_DATASET = (2, 200)
_KEYWORD_DATASET = (2, 25)
_LOCATION_DATASETS = ((2, 27), (2, 92))
"""Content location name and sub-location, which can be a street address."""
_PERSONAL_DATASETS = ((1, 100), (2, 118), (2, 121), (2, 187), (2, 188))
"""Unique object name, contact, local caption, unique document ID and owner ID."""
_MAX_BYTES = 65_000
"""A JPEG segment holds at most 65,533 bytes."""


def _parse_datasets(data: bytes) -> Iterator[tuple[DatasetKey, bytes]]:
    """Stops at the first malformed or extended-length dataset."""
    offset = 0
    while offset + 5 <= len(data):
        marker, record, number, length = struct.unpack_from(">BBBH", data, offset)
        value = data[offset + 5 : offset + 5 + length]
        if marker != _MARKER or length >= 0x8000 or len(value) < length:
            return
        yield (record, number), value
        offset += 5 + length


def _decode_text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        # IPTC is older than UTF-8, and programs that predate it wrote Windows-1252.
        return value.decode("cp1252", "replace")


def clean_iptc(data: bytes, excluded_keywords: Collection[str], *, keep_gps: bool, keep_personal: bool) -> bytes:
    """Keep the text datasets; later ones hold previews. `data` may still be in its Photoshop resource.

    `excluded_keywords` are case-folded.
    """
    if data and data[0] != _MARKER:
        resource = data.partition(_RESOURCE_START)[2]
        # The resource's name is a Pascal string, padded to an even length; its size follows.
        data = resource[(resource[0] + 2) // 2 * 2 + 4 :] if resource else b""
    excluded_keys = (() if keep_gps else _LOCATION_DATASETS) + (() if keep_personal else _PERSONAL_DATASETS)
    cleaned = b""
    for key, value in _parse_datasets(data):
        if key in excluded_keys or (key == _KEYWORD_DATASET and _decode_text(value).casefold() in excluded_keywords):
            continue
        if key < _FIRST_PREVIEW_DATASET and len(cleaned) + len(value) < _MAX_BYTES:
            cleaned += struct.pack(">BBBH", _MARKER, *key, len(value)) + value
    return cleaned


def get_iptc_texts(data: bytes, key: DatasetKey) -> list[str]:
    return [_decode_text(value) for dataset_key, value in _parse_datasets(data) if dataset_key == key]


def build_photoshop_resource(data: bytes) -> bytes:
    return _RESOURCE_START + struct.pack(">HI", 0, len(data)) + data + b"\0" * (len(data) % 2)


def build_jpeg_segment(data: bytes) -> bytes:
    body = b"Photoshop 3.0\0" + build_photoshop_resource(data)
    return b"\xff\xed" + struct.pack(">H", len(body) + 2) + body if data else b""
