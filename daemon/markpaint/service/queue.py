"""The bounded FIFO queue of jobs that wait for the worker."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from markpaint_client.errors import MarkpaintError
from markpaint_client.messages import Message
from markpaint_client.results import Progress

MAX_JOBS = 64
MAX_BYTES = 6_000_000_000


@dataclass(eq=False)
class Job:
    client_id: bytes
    message: Message
    progress: Progress = field(default=Progress("queued"))
    cancelled_at: float | None = None

    @property
    def byte_count(self) -> int:
        return sum(frame.nbytes for frame in self.message.frames.values())


class JobQueue:
    def __init__(self) -> None:
        self._jobs: deque[Job] = deque()

    def __len__(self) -> int:
        return len(self._jobs)

    def __iter__(self) -> Iterator[Job]:
        return iter(list(self._jobs))

    def add(self, job: Job) -> None:
        if len(self) >= MAX_JOBS or job.byte_count + sum(queued.byte_count for queued in self) > MAX_BYTES:
            raise MarkpaintError(f"The daemon's queue is full, with {len(self)} jobs; try again later.", "queue_full")
        self._jobs.append(job)

    def pop(self) -> Job:
        return self._jobs.popleft()

    def remove(self, job: Job) -> None:
        self._jobs.remove(job)
