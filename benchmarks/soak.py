"""Mixed jobs through the daemon, on MAE: are its memory and open file job_count constant?"""

import argparse
import threading
from contextlib import suppress
from random import Random

import psutil
from PIL import Image
from skimage import data

from benchmarks.harness import print_table
from markpaint_client import CancelledError, Client, InputError, connect


def _run_random_job(client: Client, random: Random) -> None:
    size = random.randrange(100, 1400), random.randrange(100, 1000)
    image, mask = Image.fromarray(data.coffee()).resize(size), Image.new("L", size)
    mask.paste(255, (20, 20, random.randrange(30, 90), random.randrange(30, 90)))
    kind, cancel = random.choice(["protect", "verify", "inpaint", "cancelled", "rejected"]), threading.Event()
    if kind == "verify":
        client.verify(image, image, mask, models="mae", method="exact")
    elif kind == "inpaint":
        client.inpaint(image, mask, models="mae")
    elif kind == "protect":
        client.protect(image, mask, "red", models="mae", method="exact", steps=1)
    elif kind == "rejected":
        with suppress(InputError):
            client.protect(image, mask, models="none")
    else:
        with suppress(CancelledError):
            client.protect(image, mask, models="mae", cancel=cancel, progress=lambda _: cancel.set())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=500)
    job_count, client, random, rows = parser.parse_args().jobs, connect(), Random(0), []
    for completed_count in range(1, job_count + 1):
        _run_random_job(client, random)
        if completed_count % (job_count // 5) == 0 and (status := client.status()):
            processes = [psutil.Process(entry["pid"]) for entry in (status, status["worker"])]
            rows.append(
                [
                    completed_count,
                    *(f"{process.memory_info().rss >> 20} MiB, {process.num_fds()} files" for process in processes),
                ]
            )
    print_table(["Jobs", "Daemon", "Worker"], rows)


if __name__ == "__main__":
    main()
