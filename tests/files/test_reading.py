"""Each file variant decodes to the expected upright pixels."""

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
from PIL import ExifTags, Image, ImageOps

from markpaint.imaging.colour import flatten_to_srgb
from markpaint.imaging.metadata import Metadata
from markpaint.imaging.reading import read_image, read_mask
from markpaint_client import Encoding, Picture
from markpaint_client.pictures import binarize_mask
from markpaint_client.sites import Site
from tests.files.tools import compute_mean_difference, create_sample_pixels, run_exiftool, write_image
from tests.support import get_reference_directory


def create_orientation_exif(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def test_orientation_examples_match_pillow():
    paths = sorted(get_reference_directory("exif-orientation").glob("*.jpg"))
    images = [read_image(path).picture.pixels for path in paths]
    assert len(images) == 8
    for path, pixels in zip(paths, images, strict=True):
        assert np.array_equal(pixels, ImageOps.exif_transpose(Image.open(path)))
        # Each shows its own digit, and is otherwise the same photo.
        assert compute_mean_difference(pixels, images[0]) < 6


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.avif", "deep.tif"])
def test_orientation_is_applied_in_every_format(tmp_path, name, orientation):
    image = Image.fromarray(create_sample_pixels())
    if name == "deep.tif":
        tifffile.imwrite(
            tmp_path / name, create_sample_pixels().astype("uint16") * 257, extratags=[(274, "H", 1, orientation)]
        )
    else:
        image.save(tmp_path / name, exif=create_orientation_exif(orientation), quality=95 if name != "a.tif" else None)
    image.info["exif"] = create_orientation_exif(orientation).tobytes()
    upright, file = ImageOps.exif_transpose(image), read_image(tmp_path / name)
    assert file.size == file.picture.size == upright.size
    assert compute_mean_difference(file.picture.to_8_bits().pixels, upright) < 4


@pytest.mark.parametrize("extension", ["jpg", "png", "tif", "webp"])
def test_xmp_orientation_applies_unless_exif_has_one(tmp_path, extension):
    path = tmp_path / f"a.{extension}"
    Image.fromarray(create_sample_pixels()).save(path)
    run_exiftool("-XMP:Orientation#=6", path)
    assert compute_mean_difference(read_image(path).picture.pixels, np.rot90(create_sample_pixels(), -1)) < 8
    run_exiftool("-EXIF:Orientation#=3", path)
    assert compute_mean_difference(read_image(path).picture.pixels, np.rot90(create_sample_pixels(), 2)) < 8


def test_pngsuite_matches_pypng_and_round_trips(tmp_path, capfd):
    paths = sorted(get_reference_directory("pngsuite").glob("*.png"))
    assert len(paths) > 50
    for path in paths:
        reader = png.Reader(bytes=path.read_bytes())
        reader.preamble()
        # Significant bits are a hint; the stored samples are the picture.
        reader.sbit = None
        width, height, rows, info = reader.asDirect()
        expected = np.array(list(rows)).reshape(height, width, -1)
        white = 65535 if info["bitdepth"] == 16 else 255
        file = read_image(path)
        assert np.array_equal(file.picture.pixels, expected * (white // (2 ** info["bitdepth"] - 1))), path.name
        if file.picture.has_alpha:
            expected = np.where(file.picture.pixels[..., -1:], file.picture.pixels, 0)
        else:
            expected = file.picture.pixels
        for name in ("again.png", "again.tif"):
            write_image(tmp_path / name, file.picture, file.metadata, None)
            reread = read_image(tmp_path / name).picture
            assert np.array_equal(reread.pixels, expected), path.name
            assert reread.profile == file.picture.profile, path.name
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["0g16", "2c08", "3p04"])
def test_pngsuite_gammas_are_displayed_alike(kind):
    """The files hold one picture, each stored for its own gamma and labelled with its digits."""
    images = [read_image(get_reference_directory("pngsuite") / f"g0{gamma}n{kind}.png").picture for gamma in (3, 7)]
    assert compute_mean_difference(*(image.to_8_bits().pixels for image in images)) > 10
    first, second = (flatten_to_srgb(image).pixels.astype(int) for image in images)
    assert (np.abs(first - second) <= 1).mean() > 0.97


@pytest.mark.parametrize("layout", ["contig", "separate"])
@pytest.mark.parametrize(
    "options",
    [{}, {"byteorder": ">", "compression": "lzw"}, {"tile": (16, 16), "compression": "zlib"}, {"bigtiff": True}],
    ids=str,
)
@pytest.mark.parametrize("depth", ["uint8", "uint16", "float32"])
def test_tiff_decoding_is_bit_exact(tmp_path, depth, options, layout):
    pixels = create_sample_pixels(channels=4, depth=depth)
    stored = np.moveaxis(pixels, 2, 0) if layout == "separate" else pixels
    tifffile.imwrite(
        tmp_path / "a.tif", stored, photometric="rgb", planarconfig=layout, extrasamples=["unassalpha"], **options
    )
    actual = read_image(tmp_path / "a.tif").picture.pixels
    assert actual.dtype == depth
    assert np.array_equal(actual, pixels)


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("1", {}),
        ("1", {"compression": "group4"}),
        ("P", {"compression": "packbits"}),
        ("LA", {"compression": "tiff_lzw"}),
        ("RGB", {"compression": "jpeg"}),
        ("YCbCr", {"compression": "jpeg"}),
    ],
)
def test_libtiff_files_match_pillow(tmp_path, mode, options):
    Image.fromarray(create_sample_pixels()).convert(mode).save(tmp_path / "a.tif", **options)
    expected = Image.open(tmp_path / "a.tif").convert("RGBA")
    assert compute_mean_difference(read_image(tmp_path / "a.tif").picture.to_image().convert("RGBA"), expected) < 1


def test_tiff_miniswhite_and_extra_samples_are_decoded(tmp_path):
    path, grey, colour = (
        tmp_path / "a.tif",
        create_sample_pixels(channels=1),
        create_sample_pixels(channels=4, depth="uint16"),
    )
    tifffile.imwrite(path, 255 - grey[..., 0], photometric="miniswhite")
    assert np.array_equal(read_image(path).picture.pixels, grey)

    premultiplied = np.dstack([colour[..., :3] * (colour[..., 3:] / 65535), colour[..., 3]]).round().astype("uint16")
    tifffile.imwrite(path, premultiplied, photometric="rgb", extrasamples=["assocalpha"])
    assert compute_mean_difference(read_image(path).picture.pixels, colour) < 1

    # Photoshop saves a selection as a channel that is no transparency.
    tifffile.imwrite(path, colour, photometric="rgb", extrasamples=["unspecified"])
    assert np.array_equal(read_image(path).picture.pixels, colour[..., :3])


def test_embedded_preview_is_not_treated_as_a_frame(tmp_path):
    image = Image.fromarray(create_sample_pixels())
    for name, format in (("a.jpg", "MPO"), ("a.tif", "TIFF")):
        image.save(tmp_path / name, format, save_all=True, append_images=[image.reduce(2)])
        assert read_image(tmp_path / name).size == image.size


def test_palette_transparency_becomes_alpha(tmp_path):
    image = Image.fromarray(create_sample_pixels()).quantize(16)
    for name in ("a.png", "a.gif"):
        image.save(tmp_path / name, transparency=3)
        assert np.array_equal(read_image(tmp_path / name).picture.pixels, Image.open(tmp_path / name).convert("RGBA"))


def test_decoder_is_selected_by_content(tmp_path):
    (tmp_path / "really a png.jpg").write_bytes(imagecodecs.png_encode(create_sample_pixels(depth="uint16")))
    assert np.array_equal(
        read_image(tmp_path / "really a png.jpg").picture.pixels, create_sample_pixels(depth="uint16")
    )


@pytest.mark.parametrize(("orientation", "size"), [(1, (1600, 800)), (6, (800, 1600))])
def test_a_jpeg_for_a_site_is_decoded_at_twice_the_sites_width_or_more(tmp_path, orientation, size):
    Image.fromarray(create_sample_pixels(1600, 800)).save(tmp_path / "a.jpg", exif=create_orientation_exif(orientation))
    file = read_image(tmp_path / "a.jpg", site=Site(Encoding("JPEG", 80), width=200))
    assert (file.size, file.picture.size) == (size, (400, 400 * size[1] // size[0]))


@pytest.mark.parametrize("quality", [50, 75, 86, 95])
def test_jpeg_and_webp_quality_is_estimated(tmp_path, quality):
    picture = Picture(create_sample_pixels(600, 400))
    write_image(tmp_path / "a.jpg", picture, Metadata(), Encoding("JPEG", quality, "4:2:2"))
    assert read_image(tmp_path / "a.jpg").encoding == Encoding("JPEG", quality, "4:2:2")
    write_image(tmp_path / "a.webp", picture, Metadata(), Encoding("WEBP", quality))
    assert read_image(tmp_path / "a.webp", estimate=True).encoding.quality == pytest.approx(
        quality, abs=(105 - quality) / 5
    )


SHAPE = np.zeros((64, 96), bool)
SHAPE[16:32, 32:64] = True


def create_mask_pixels(foreground, background, depth="uint8"):
    return np.where(SHAPE[..., None], foreground, background).astype(depth).squeeze()


MASKS = {
    "one bit.png": Image.fromarray(SHAPE),
    "one bit.tif": Image.fromarray(SHAPE),
    "one bit.bmp": Image.fromarray(SHAPE),
    "grey.jpg": Image.fromarray(create_mask_pixels(255, 0)),
    "labels.png": Image.fromarray(create_mask_pixels(1, 0)),
    "sixteen bits.png": Image.fromarray(create_mask_pixels(65535, 0, "uint16")),
    "blue.png": Image.fromarray(create_mask_pixels((0, 0, 255), 0)),
    "palette.gif": Image.fromarray(create_mask_pixels((255, 0, 0), 0)).quantize(2),
    "opaque alpha.png": Image.fromarray(create_mask_pixels(255, (0, 0, 0, 255))),
    "black on transparency.png": Image.fromarray(create_mask_pixels((0, 0, 0, 255), (255, 255, 255, 0))),
    "faint on transparency.webp": Image.fromarray(create_mask_pixels((255, 0, 0, 90), 0)),
    "translucent layer.png": Image.fromarray(create_mask_pixels((255, 255, 255, 100), (0, 0, 0, 100))),
}


@pytest.mark.parametrize("name", MASKS)
def test_mask_file_variants_select_the_same_pixels(tmp_path, name):
    MASKS[name].save(tmp_path / name)
    assert np.array_equal(binarize_mask(read_mask(tmp_path / name)), SHAPE)
