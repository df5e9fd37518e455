"""A batch's dry run: prepare every image as the real run would, and estimate the duration, without protecting."""

from dataclasses import dataclass

from markpaint.batch.config import BatchConfig
from markpaint.batch.inputs import Listing
from markpaint.batch.pipeline import prepare_image
from markpaint.batch.result import Failure, create_failure
from markpaint.batch.runner import ShowProgress
from markpaint.service.durations import DurationEstimate, estimate_job_duration
from markpaint.stamping.preview import Preview, create_preview, render_preview_page
from markpaint_client import InputError
from markpaint_client.eta import EtaEstimator

PREVIEW_NAME = "markpaint-preview.html"


@dataclass(frozen=True)
class BatchPreview:
    previews: list[Preview]
    failures: list[Failure]
    duration: DurationEstimate
    """Of all images on one worker, whether or not some are already made."""

    def render_page(self) -> bytes:
        messages = [f"{failure['input']}: {failure['message']}" for failure in self.failures]
        return render_preview_page(self.previews, str(self.duration), messages)


def preview_batch(listing: Listing, config: BatchConfig, show_progress: ShowProgress) -> BatchPreview:
    previews, estimates, eta, total_count = [], [], EtaEstimator(), len(listing.images)
    failures = [
        create_failure(entry, InputError("This directory cannot be read.")) for entry in listing.unreadable_directories
    ]
    for index, input_file in enumerate(listing.images):
        show_progress("previewing", index, total_count, eta.update(index, total_count))
        try:
            prepared = prepare_image(input_file, config, config.options)
        except InputError as error:
            failures.append(create_failure(input_file, error))
            continue
        request = prepared.request
        previews.append(create_preview(input_file.name, request.picture, request.mask, prepared.notes))
        estimates.append(estimate_job_duration(request.options, request.picture.size, request.mask))
    total_seconds = sum(estimate.seconds for estimate in estimates)
    return BatchPreview(
        previews, failures, DurationEstimate(total_seconds, any(estimate.is_measured for estimate in estimates))
    )
