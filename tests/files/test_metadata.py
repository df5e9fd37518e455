"""Credits are copied between all formats, and previews and GPS data are not. ExifTool writes and reads them."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from markpaint.imaging.iptc import build_jpeg_segment
from markpaint.imaging.reading import read_image
from markpaint.imaging.resizing import fit_to_site
from markpaint.imaging.writing import get_output_format
from markpaint_client import Encoding
from markpaint_client.sites import find_site
from tests.files.tools import create_sample_pixels, read_tags, run_exiftool, write_image

EXTENSIONS = ["jpg", "png", "tif", "webp"]
CREDITS = {
    "EXIF:Copyright": "© Zoë 写真",
    "EXIF:Artist": "Zoë",
    "EXIF:ISO": 400,
    "EXIF:ExposureCompensation": -0.67,
    "EXIF:LensModel": "50mm",
    "XMP:Rights": "© <Zoë> & co",
    "XMP:UsageTerms": "Proof only",
    "XMP:LocationCreatedCity": "Oslo",
    "XMP:CreatorWorkURL": "https://example.org",
}
PERSONAL_TAGS = [
    *("EXIF:SerialNumber", "EXIF:LensSerialNumber", "EXIF:OwnerName", "EXIF:ImageUniqueID", "EXIF:UserComment"),
    *("EXIF:XPComment", "XMP:CreatorAddress", "XMP:CreatorPostalCode", "XMP:CreatorWorkTelephone"),
    *("XMP:PersonInImage", "XMP:LicensorStreetAddress", "XMP:LicenseeName", "IPTC:Contact"),
]
ADDRESS_TAGS = ["XMP-iptcCore:Location", "XMP:LocationShownSublocation", "IPTC:Sub-location"]
KEYWORD_ARGUMENTS = [
    "-EXIF:XPKeywords=cup;Private face",
    "-XMP:RegionName=Private face",
    *(
        f"-{tag}={keyword}"
        for tag in ("XMP:Subject", "IPTC:Keywords")
        for keyword in ("cup", "Private", "Private face")
    ),
]
IPTC = {"IPTC:CopyrightNotice": "© Agência", "IPTC:Credit": "Agência Foto"}
GPS_ARGUMENTS = ["-EXIF:GPSLatitude=59.5", "-XMP:GPSLatitude=59.5", "-XMP:LocationCreatedGPSLatitude=59.5"]


def convert_file(source, output, **options):
    file, format = read_image(source, **options), get_output_format(output)
    write_image(output, file.picture, file.metadata, Encoding(format, 90) if format in ("JPEG", "WEBP") else None)
    return read_tags(output)


@pytest.fixture(scope="module")
def tagged_directory(tmp_path_factory):
    """A directory with a fully tagged file of each format."""
    directory = tmp_path_factory.mktemp("tagged")
    for name in (*(f"a.{extension}" for extension in EXTENSIONS), "thumbnail.jpg"):
        Image.fromarray(create_sample_pixels()).save(directory / name, dpi=(300, 300))
    fields = [f"-{name}={value}" for name, value in (CREDITS | IPTC).items()]
    fields += [*KEYWORD_ARGUMENTS, *(f"-{name}=Private" for name in PERSONAL_TAGS + ADDRESS_TAGS)]
    previews = [f"-{name}<={directory / 'thumbnail.jpg'}" for name in ("EXIF:ThumbnailImage", "XMP:ThumbnailImage")]
    extra_arguments = ["-IPTC:CodedCharacterSet=UTF8", "-EXIF:Orientation#=6", "-XMP:Orientation#=6"]
    run_exiftool(*fields, *previews, *GPS_ARGUMENTS, *extra_arguments, *directory.glob("a.*"))
    assert {"EXIF:ThumbnailImage", "XMP:ThumbnailImage", "EXIF:GPSLatitude"} <= read_tags(directory / "a.jpg").keys()
    return directory


@pytest.mark.parametrize("output", EXTENSIONS)
@pytest.mark.parametrize("source", EXTENSIONS)
def test_credits_are_kept_and_the_rest_is_dropped(tagged_directory, tmp_path, source, output):
    tags = convert_file(tagged_directory / f"a.{source}", tmp_path / f"b.{output}")
    expected = CREDITS
    if source != "webp":
        expected = CREDITS | ({"XMP:Credit": IPTC["IPTC:Credit"]} if output == "webp" else IPTC)
    assert {name: tags.get(name) for name in expected} == expected
    assert [name for name in tags if any(word in name for word in ("GPS", "Thumbnail", "Orientation"))] == []
    assert [name for name, value in tags.items() if "Private" in str(value)] == []
    assert tags["XMP:Subject"] == tags["EXIF:XPKeywords"] == "cup"
    assert tags["Composite:ImageSize"] == "64x96"
    if "webp" not in (source, output):
        assert Image.open(tmp_path / f"b.{output}").info["dpi"] == pytest.approx((300, 300), abs=0.01)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_keep_gps_keeps_coordinates(tagged_directory, tmp_path, extension):
    tags = convert_file(tagged_directory / f"a.{extension}", tmp_path / f"b.{extension}", keep_gps=True)
    for argument in GPS_ARGUMENTS:
        assert tags[argument[1:].partition("=")[0]].startswith("59 deg 30'")
    assert tags["XMP:Location"] == "Private"
    assert not any("Thumbnail" in name or "Serial" in name for name in tags)


def test_keep_personal_keeps_personal_fields_but_not_the_location(tagged_directory, tmp_path):
    tags = convert_file(tagged_directory / "a.jpg", tmp_path / "b.jpg", keep_personal=True)
    assert {name: tags.get(name) for name in PERSONAL_TAGS} == dict.fromkeys(PERSONAL_TAGS, "Private")
    assert not any("GPS" in name or name == "XMP:Location" for name in tags)


@pytest.mark.parametrize("sidecar_name", ["a.xmp", "a.jpg.xmp", "a.XMP"])
def test_sidecar_supplies_only_the_missing_credits(tmp_path, sidecar_name):
    Image.fromarray(create_sample_pixels()).save(tmp_path / "a.jpg")
    run_exiftool("-XMP:Creator=Embedded", "-XMP:Rights= ", tmp_path / "a.jpg")
    fields = ["-Creator=Sidecar", "-Rights=© Zoë", "-CreatorAddress=Private", "-Subject=Private", "-Orientation#=6"]
    run_exiftool(*fields, tmp_path / sidecar_name)
    tags = convert_file(tmp_path / "a.jpg", tmp_path / "b.jpg")
    assert tags["XMP:Rights"] == tags["EXIF:Copyright"] == "© Zoë"
    assert (tags["XMP:Creator"], tags["Composite:ImageSize"]) == ("Embedded", "96x64")
    assert b"Private" not in (tmp_path / "b.jpg").read_bytes()


def test_panorama_tags_are_kept_only_at_the_source_size(tmp_path):
    Image.fromarray(create_sample_pixels()).save(tmp_path / "a.jpg")
    run_exiftool("-XMP-GPano:ProjectionType=equirectangular", "-XMP:Creator=Ann", tmp_path / "a.jpg")
    assert convert_file(tmp_path / "a.jpg", tmp_path / "b.jpg")["XMP:ProjectionType"] == "equirectangular"
    assert read_image(tmp_path / "a.jpg", site=find_site("96")).notes == ()
    source = read_image(tmp_path / "a.jpg", site=find_site("48"))
    write_image(tmp_path / "c.png", fit_to_site(source.picture, find_site("48")).picture, source.metadata, None)
    tags = read_tags(tmp_path / "c.png")
    assert ("XMP:ProjectionType" in tags, tags["XMP:Creator"], "GPano" in source.notes[0]) == (False, "Ann", True)


def test_dropped_gain_map_adds_a_note(tmp_path):
    linear = np.dstack([4 * create_sample_pixels(depth="float32") ** 2, np.ones((64, 96))]).astype(np.float16)
    (tmp_path / "a.jpg").write_bytes(imagecodecs.ultrahdr_encode(linear))
    source = read_image(tmp_path / "a.jpg")
    assert (source.size, source.notes) == ((96, 64), ("The input's HDR gain map is not carried over.",))


def test_maker_note_iptc_preview_and_trailer_are_dropped(tmp_path):
    secret, exif = b"the unmarked picture", Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.MakerNote: secret}
    fields = {116: b"\xa9 Ann", 202: secret}
    iptc = b"".join(struct.pack(">BBBH", 0x1C, 2, number, len(value)) + value for number, value in fields.items())
    image = Image.fromarray(create_sample_pixels())
    image.save(tmp_path / "a.jpg", "MPO", exif=exif, extra=build_jpeg_segment(iptc))
    with (tmp_path / "a.jpg").open("ab") as file:
        file.write(secret)
    assert (tmp_path / "a.jpg").read_bytes().count(secret) == 3
    tags = convert_file(tmp_path / "a.jpg", tmp_path / "b.jpg")
    assert tags["IPTC:CopyrightNotice"] == tags["EXIF:Copyright"] == "© Ann"
    assert secret not in (tmp_path / "b.jpg").read_bytes()


def test_png_text_chunks_after_idat_are_read(tmp_path):
    texts, file = PngImagePlugin.PngInfo(), io.BytesIO()
    texts.add(b"tEXt", b"Copyright\0\xa9 Ann")
    Image.fromarray(create_sample_pixels()).save(file, "PNG", pnginfo=texts)
    data = file.getvalue()
    pixels = data.index(b"IDAT") - 4
    (tmp_path / "a.png").write_bytes(data[:33] + data[pixels:-12] + data[33:pixels] + data[-12:])
    assert convert_file(tmp_path / "a.png", tmp_path / "b.png")["PNG:Copyright"] == "© Ann"
    assert convert_file(tmp_path / "a.png", tmp_path / "b.jpg")["EXIF:Copyright"] == "© Ann"


def test_oversized_fields_are_dropped_and_credits_kept(tmp_path):
    exif = Image.Exif()
    exif.update({ExifTags.Base.Copyright: "Ann", ExifTags.Base.ImageDescription: "x" * 70_000})
    xmp = (
        '<rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
        '<rdf:Description xmlns:p="http://ns.adobe.com/photoshop/1.0/"'
        f' p:Instructions="{"x" * 70_000}" p:Credit="Ann"/></rdf:RDF>'
    )
    Image.fromarray(create_sample_pixels()).save(tmp_path / "a.webp", exif=exif, xmp=xmp.encode())
    tags = convert_file(tmp_path / "a.webp", tmp_path / "b.jpg")
    assert tags["EXIF:Copyright"] == tags["XMP:Credit"] == "Ann"


@pytest.mark.parametrize("extension", ["jpg", "png", "webp"])
def test_image_with_malformed_metadata_is_read(tmp_path, extension):
    Image.fromarray(create_sample_pixels()).save(
        tmp_path / f"a.{extension}", exif=b"Exif\0\0nonsense", xmp=b"<unclosed"
    )
    assert convert_file(tmp_path / f"a.{extension}", tmp_path / "b.jpg")["Composite:ImageSize"] == "96x64"
