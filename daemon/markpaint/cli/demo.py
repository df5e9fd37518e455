"""Get a model, protect a sample photo, and show what the remover makes of it."""

import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from itertools import count
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont
lazy from skimage import data

from markpaint.cli import arguments as shared
from markpaint.cli.models import fetch
from markpaint.cli.output import print_result
from markpaint.cli.progress import run_job
from markpaint.imaging.metadata import Metadata
from markpaint.imaging.overwriting import write_output
from markpaint.imaging.sample_text import stamp_text
from markpaint.imaging.writing import encode_image, get_output_format
from markpaint.inpainters.registry import HIFILL, LAMA, MAE, Model
from markpaint.inpainters.store import format_install_hint
from markpaint_client import InputError, MarkpaintError, Result
from markpaint_client.pictures import as_mask, as_picture
from markpaint_client.request import Request

_GAP, _CAPTION_HEIGHT, _FONT_SIZE = 12, 30, 16


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", metavar="OUT.png", type=Path, help="default: markpaint-demo.png, or a free name like it"
    )
    shared.add_force_argument(parser)
    shared.add_options(parser, "steps", "device")
    shared.add_json_argument(parser)


def _fetch_best_model() -> Model:
    """LaMa, which removers run; else HiFill, which is convolutional too; else MAE."""
    for model in (LAMA, HIFILL):
        try:
            fetch(model)
        except MarkpaintError as error:
            print(f"{error}\n{model.title} is unavailable, so the demo tries another network.", file=sys.stderr)
        else:
            return model
    fetch(MAE)
    return MAE


def _draw_sheet(result: Result, model: Model) -> Image.Image:
    report, previews = result.report, result.previews
    trial, is_changed = report["removers"][0]["trials"][0], report["strength"] is not None
    captions = {
        "before": "Watermarked",
        "after": "Watermarked and protected" if is_changed else "Unchanged: no protection held",
        f"{model.name}/unprotected": f"{model.title} on the unprotected copy",
        f"{model.name}/protected": f"{model.title} on this copy: {trial['verdict'] if is_changed else 'removed'}",
    }
    footer = f"Removal: {trial['copy']}; mask: {trial['mask']}." + " This is not LaMa." * (model != LAMA)
    height, width = previews["before"].shape[:2]
    cell_width, cell_height = width + _GAP, height + _CAPTION_HEIGHT + _GAP
    sheet = Image.new("RGB", (2 * cell_width + _GAP, 2 * cell_height + _CAPTION_HEIGHT), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(_FONT_SIZE)
    for index, (key, caption) in enumerate(captions.items()):
        left, top = _GAP + index % 2 * cell_width, index // 2 * cell_height
        draw.text((left, top + 8), caption, "black", font)
        sheet.paste(Image.fromarray(previews[key]), (left, top + _CAPTION_HEIGHT))
    draw.text((_GAP, 2 * cell_height), footer, "black", font)
    return sheet


def run(arguments: Namespace) -> int:
    paths = (Path(f"markpaint-demo{f'-{number}' * (number > 1)}.png") for number in count(1))
    arguments.output = arguments.output or next(path for path in paths if not path.exists())
    shared.check_outputs(arguments)
    if get_output_format(arguments.output) != "PNG":
        raise InputError(f"The demo writes a PNG, so --output must end in .png, not {arguments.output.name!r}.")
    options = shared.parse_options(arguments)
    model = _fetch_best_model()
    # The photo is Rachel Michetti's, CC0.
    photo, mask = stamp_text(Image.fromarray(data.coffee()), "© markpaint", 44, (300, 290))
    result = run_job(
        Request("protect", as_picture(photo), as_mask(mask), options=replace(options, models=(model.name,)))
    )
    if model != LAMA:
        note = f"This showed {model.title}, not LaMa, which real removers run; {format_install_hint(LAMA)}."
        result.report["notes"].append(note)
    sheet = as_picture(_draw_sheet(result, model))
    write_output(arguments.output, encode_image("PNG", sheet, Metadata(), None), force=arguments.force)
    print_result(arguments, result)
    # The demo succeeds once the sheet shows the outcome, whichever it is.
    return 0
