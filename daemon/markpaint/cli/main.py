"""Parse the command line, run the command, and convert exceptions to a message and an exit code."""

import io
import json
import sys
from argparse import ArgumentParser

from markpaint.cli import (
    batch,
    demo,
    doctor,
    inpaint,
    install_plugins,
    models,
    presets,
    protect,
    reproduce,
    serve,
    status,
    stop,
    verify,
)
from markpaint.cli.output import EXIT_FAILURE, print_error
from markpaint.imaging.reading import is_out_of_memory
from markpaint_client import InputError, MarkpaintError, __version__

_COMMANDS = (protect, verify, inpaint, batch, models, demo, install_plugins, doctor, serve, status, stop, reproduce)
_PRESET_COMMANDS = (protect, batch, verify)
_EXIT_BAD_INPUT = 2
_EXIT_INTERRUPTED = 130


def _build_parser() -> tuple[ArgumentParser, dict[str, ArgumentParser]]:
    """Return the top-level parser, and by name those of the commands that take a preset."""
    parser = presets.RaisingParser(
        prog="markpaint",
        description="Make AI inpainters redraw or scar a watermark instead of erasing it.",
        epilog="Exit codes: 0 done, 1 failure, 2 bad input, 3 a remover wins or LaMa is not covered.",
    )
    parser.add_argument("--version", action="version", version=f"markpaint {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    preset_parsers: dict[str, ArgumentParser] = {}
    for module in _COMMANDS:
        name = module.__name__.rpartition(".")[2].replace("_", "-")
        command_parser = subparsers.add_parser(name, help=module.__doc__, description=module.__doc__)
        command_parser.set_defaults(run=module.run)
        module.configure(command_parser)
        if module in _PRESET_COMMANDS:
            presets.add_preset_arguments(command_parser, can_save=module is not verify)
            preset_parsers[name] = command_parser
    return parser, preset_parsers


def _run_command(argv: list[str]) -> int:
    parser, preset_parsers = _build_parser()
    settings = {}
    if argv and argv[0] in preset_parsers:
        expanded = presets.expand_preset(preset_parsers[argv[0]], argv[1:], preset_parsers.values())
        argv, settings = [argv[0], *expanded.argv], expanded.settings
    arguments = parser.parse_args(argv)
    preset_name, force = vars(arguments).get("save_preset"), vars(arguments).get("force", False)
    preset_path = None if preset_name is None else presets.check_preset_path(preset_name, force=force)
    exit_code = int(arguments.run(arguments))
    # Only now are the settings known to be valid.
    if preset_path:
        presets.save_preset(preset_path, settings, force=force)
        print(f"Saved the preset {preset_path}", file=sys.stderr)
    return exit_code


def main() -> int:
    # A file name may not be encodable in the terminal's encoding, which must not fail a finished job.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run_command(sys.argv[1:])
    except KeyboardInterrupt:
        exit_code, error_code, message = _EXIT_INTERRUPTED, "cancelled", "Cancelled."
    except MarkpaintError as error:
        exit_code = _EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_FAILURE
        error_code, message = error.code, str(error)
    except OSError as error:
        exit_code, error_code, message = EXIT_FAILURE, "failed", f"{error}."
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        exit_code, error_code, message = EXIT_FAILURE, "out_of_memory", "There is not enough memory for this image."
    print_error(message)
    if "--json" in sys.argv:
        print(json.dumps({"error": error_code, "message": message}))
    return exit_code
