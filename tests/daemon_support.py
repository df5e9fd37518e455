"""Requests and callbacks for the tests of the daemon and its faults."""

import psutil

from markpaint_client import Options
from markpaint_client.pictures import as_mask, as_picture
from markpaint_client.request import Request
from tests.support import create_marked_photo, wait_until

MAX_STEPS = 100_000


def create_request(steps=1, method="exact"):
    image, mask = create_marked_photo()
    return Request(
        "protect",
        as_picture(image),
        as_mask(mask),
        "red",
        Options(method=method, strength="normal", models="mae", steps=steps),
    )


def call_at_stage(stage, action):
    """Return a progress callback that calls `action` once, when `stage` starts."""
    pending = [action]
    return lambda progress: progress.stage == stage and pending and pending.pop()()


def wait_for_message(channel, *message_types):
    return wait_until(lambda: (message := channel.receive(0.1)) and message.type in message_types and message)


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
