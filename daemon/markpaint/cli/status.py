"""Show whether the daemon is running, and what it is doing."""

import json
from argparse import ArgumentParser, Namespace
from typing import Any

from markpaint.cli.arguments import add_json_argument
from markpaint_client import Client


def configure(parser: ArgumentParser) -> None:
    add_json_argument(parser)


def format_status(status: dict[str, Any] | None) -> str:
    if status is None:
        return "not running; it starts when a job needs it"
    parts = [f"running, pid {status['pid']}, at {status['endpoint']}"]
    if (worker := status["worker"]) and worker["models"]:
        parts.append(f"{', '.join(worker['models'])} loaded")
    job = status["job"]
    parts.append(f"{job['stage']} ({job['done']} of {job['total']}), {status['queued']} queued" if job else "idle")
    return "; ".join(parts)


def run(arguments: Namespace) -> int:
    status = Client().status()
    if arguments.json:
        print(json.dumps({"running": status is not None, "pid": None, "endpoint": None} | (status or {})))
    else:
        print(f"Daemon: {format_status(status)}")
    return 0
