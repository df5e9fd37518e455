"""Fill a mask with one inpainter, as a remover would."""

from argparse import ArgumentParser, Namespace

from markpaint.api.inputs import load_watermark_mask
from markpaint.api.jobs import prepare_inpaint_job
from markpaint.cli import arguments as shared
from markpaint.cli.output import print_result
from markpaint.cli.progress import run_job
from markpaint.cli.stamp_arguments import add_find_argument
from markpaint.imaging.overwriting import write_output
from markpaint.imaging.writing import encode_image


def configure(parser: ArgumentParser) -> None:
    add_find_argument(shared.add_image_arguments(parser))
    shared.add_output_arguments(parser)
    shared.add_options(parser, "models", "device")
    shared.add_json_argument(parser)


def run(arguments: Namespace) -> int:
    options = shared.parse_options(arguments)
    shared.check_outputs(arguments)
    source, format, encoding = shared.read_source(arguments)
    mask = load_watermark_mask(source.picture, arguments.mask, arguments.box, arguments.find)
    job = prepare_inpaint_job(source, mask, options, format, encoding)
    result = job.complete_report(run_job(job.request))
    write_output(
        arguments.output, encode_image(format, result.picture, source.metadata, encoding), force=arguments.force
    )
    return print_result(arguments, result)
