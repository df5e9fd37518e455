"""Stop the daemon, and any job that it has."""

from argparse import ArgumentParser, Namespace

from markpaint_client import Client


def configure(parser: ArgumentParser) -> None:
    """The command has no arguments."""


def run(arguments: Namespace) -> int:
    print("The daemon has stopped." if Client().stop() else "The daemon is not running.")
    return 0
