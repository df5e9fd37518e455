"""Run the daemon in this terminal. Other commands start it by themselves."""

import logging
import signal
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress

from markpaint.service.daemon import serve


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--exit-when-idle", metavar="SECONDS", type=float, help="exit after this long without a job")


def run(arguments: Namespace) -> int:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        if not serve(arguments.exit_when_idle):
            print("The daemon is already running.", file=sys.stderr)
    return 0
