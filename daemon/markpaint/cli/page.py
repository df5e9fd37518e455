"""The `--report` page: a job's result as one self-contained HTML file."""

import base64
import io
from argparse import Namespace

import numpy as np
from PIL import Image
lazy import jinja2

from markpaint.cli.output import is_protected, print_result
from markpaint.imaging.overwriting import write_output
from markpaint.stamping.damage import format_damage
from markpaint_client import MarkpaintError, Result
from markpaint_client.pictures import Pixels
from markpaint_client.summary import format_headline, format_strength

_DIFFERENCE_GAIN = 10
_MID_GREY = 128


def _encode_data_url(pixels: Pixels) -> str:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return "data:image/png;base64," + base64.b64encode(file.getvalue()).decode()


def render_page(image_name: str, result: Result) -> bytes:
    report, images = result.report, dict(result.previews)
    if images.keys() >= {"before", "after"}:
        difference = _MID_GREY + _DIFFERENCE_GAIN * (images["after"].astype(np.int16) - images["before"])
        images["difference"] = difference.clip(0, 255).astype(np.uint8)
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True)
    page = environment.get_template("page.html").render(
        name=image_name,
        report=report,
        headline=format_headline(report),
        strength=format_strength(report),
        is_protected=is_protected(report),
        damage=format_damage(report["damage"]) if "damage" in report else None,
        image_urls={key: _encode_data_url(pixels) for key, pixels in images.items()},
        difference_gain=_DIFFERENCE_GAIN,
    )
    return page.encode(errors="replace")


def write_page_and_print_result(arguments: Namespace, image_name: str, result: Result) -> int:
    """Return the exit code. The verdict is printed even if `arguments.report` cannot be written."""
    try:
        if arguments.report:
            write_output(arguments.report, render_page(image_name, result), force=arguments.force)
    except MarkpaintError as error:
        return print_result(arguments, result, error)
    return print_result(arguments, result)
