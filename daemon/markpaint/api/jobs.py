"""Turn a decoded image into a request: fit it to a site, stamp it, and convert it for its output format."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from markpaint.api.formats import convert_for_output
from markpaint.imaging.reading import ImageFile
from markpaint.imaging.resizing import fit_to_site
from markpaint.imaging.writing import clear_transparent_pixels
from markpaint.stamping.damage import measure_removal_damage
from markpaint.stamping.stamp import Watermark, apply_watermark, derive_warp_seed
from markpaint_client.encoding import Encoding
from markpaint_client.options import Options
from markpaint_client.pictures import Picture, Pixels
from markpaint_client.request import Request, Target, create_empty_mask, validate_mask
from markpaint_client.results import Result
from markpaint_client.sites import find_site


@dataclass(frozen=True, eq=False)
class MarkedImage:
    """A watermarked, unprotected image at its published size, with uint8 (H, W) masks."""

    picture: Picture
    mask: Pixels
    keep_out: Pixels | None
    unmarked: Picture | None
    """The same image before stamping, if it was stamped here."""
    notes: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class PreparedJob:
    request: Request
    notes: tuple[str, ...]
    unmarked: Picture | None = None

    def complete_report(self, result: Result) -> Result:
        """Add what only the client knows to `result.report`: the notes and the removal damage."""
        result.report["notes"] += self.notes
        if self.unmarked and (damage := measure_removal_damage(self.unmarked, self.request.mask, result)) is not None:
            result.report["damage"] = damage
        return result


def prepare_marked_image(
    source: ImageFile, watermark: Watermark | Pixels | None, options: Options, keep_out: Pixels | None = None
) -> MarkedImage:
    """`watermark` is one to stamp, the mask of an existing one, or None for `options.anywhere`.

    The same arguments give the same pixels, so `verify` can rebuild the image that `protect` stamped.
    """
    site = find_site(options.site) if options.site else None
    picture, notes = source.picture, source.add_site_notes(site).notes
    mask = None if isinstance(watermark, Watermark) else watermark
    if keep_out is not None:
        validate_mask(keep_out, "keep-out mask", [picture.size])
    if site:
        if mask is not None:
            validate_mask(mask, "mask", [picture.size])
        fitted = fit_to_site(picture, site, mask, keep_out)
        picture, mask, keep_out, notes = fitted.picture, fitted.mask, fitted.keep_out, notes + fitted.notes
    if not isinstance(watermark, Watermark):
        return MarkedImage(picture, create_empty_mask(picture) if mask is None else mask, keep_out, None, notes)
    pixels_digest = hashlib.sha256(np.ascontiguousarray(source.picture.pixels).data).hexdigest()
    stamped = apply_watermark(picture, watermark, derive_warp_seed(pixels_digest, "", options.seed), keep_out)
    return MarkedImage(stamped.picture, stamped.mask, keep_out, picture, notes + stamped.notes)


def prepare_protect_job(
    marked: MarkedImage, target: Target, options: Options, format: str, encoding: Encoding | None
) -> PreparedJob:
    picture, notes = convert_for_output(marked.picture, format)
    request = Request("protect", picture, marked.mask, target, options, encoding, marked.keep_out)
    return PreparedJob(request, marked.notes + notes, marked.unmarked)


def prepare_verify_job(
    copy: ImageFile, original: Picture, mask: Pixels, target: Target, options: Options
) -> PreparedJob:
    """`original` is watermarked and unprotected, and `mask` is in its coordinates."""
    request = Request(
        "verify",
        clear_transparent_pixels(copy.picture),
        mask,
        target,
        replace(options, site=None),
        copy.encoding,
        original=clear_transparent_pixels(original),
    )
    note = f"WebP records no quality; the control was saved at an estimated {copy.encoding}."
    return PreparedJob(request, (note,) if copy.encoding and copy.encoding.format == "WEBP" else ())


def prepare_inpaint_job(
    source: ImageFile, mask: Pixels | None, options: Options, format: str, encoding: Encoding | None
) -> PreparedJob:
    picture, notes = convert_for_output(source.picture, format)
    mask = create_empty_mask(picture) if mask is None else mask
    return PreparedJob(Request("inpaint", picture, mask, options=options, encoding=encoding), source.notes + notes)
