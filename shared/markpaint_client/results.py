"""What a job gives back. docs/verdicts.md explains the figures."""

from dataclasses import dataclass, field
from typing import NotRequired, TypedDict, cast

from PIL import Image

from markpaint_client.messages import Message, convert_picture_to_frames, read_picture_frames
from markpaint_client.pictures import Picture, Pixels, find_changed_slices

VERDICTS = ("removed", "scarred", "redrawn")
"""From worst to best."""
NO_LAMA = "not protected against LaMa"


@dataclass(frozen=True)
class Progress:
    stage: str
    """queued, loading, protecting, checking or inpainting."""
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    """For the whole job."""
    device: str | None = None
    fraction: float = 0
    """Of the whole job, on [0, 1]. `done` and `total` count the stage's steps or trials."""


class Trial(TypedDict):
    """One attempt to remove the mark. With several marks, the figures are the weakest one's."""

    tool: str
    mask: str
    view: str
    copy: str
    verdict: str
    pull: float
    scar: float
    likeness: float


class ToolReport(TypedDict):
    """The trials that use one removal tool's pipeline."""

    name: str
    verdict: str
    """The best of its trials' verdicts."""
    held: int
    trial_count: int


class RemoverReport(TypedDict):
    name: str
    covered: bool
    verdict: str
    pull: float
    scar: NotRequired[float]
    held: int
    """The number of trials that did not end in `removed`."""
    tools: NotRequired[list[ToolReport]]
    """Absent, like `scar`, from the reports in format 1 of a batch's state."""
    trials: list[Trial]


class Shrunk(TypedDict):
    size: list[int]
    removers: list[RemoverReport]


class Visibility(TypedDict):
    """Measured over `window`, the box [x, y, width, height] of every changed pixel."""

    window: list[int]
    psnr: float
    ssim: float
    largest_change: float


class FrameReport(TypedDict):
    width: int
    """Pixels around the watermark's box."""
    opacity: float
    """The highest, on [0, 1]."""
    is_at_cap: bool


class Report(TypedDict):
    models: list[str]
    device: str
    size: list[int]
    seconds: float
    notes: list[str]
    lama_missing: bool
    """The job named no model, and others stood in for LaMa."""
    # The rest is absent from an inpaint job's report.
    protected: NotRequired[bool]
    verdict: NotRequired[str]
    claim: NotRequired[str]
    advice: NotRequired[str | None]
    """The next step that can help, if the protection failed."""
    retry: NotRequired[dict[str, str | int | None] | None]
    """Option overrides for a stronger attempt, if there is one."""
    mark_missing: NotRequired[bool]
    """Present if verify found the mark erased or cropped off. `removers` and the previews are then empty."""
    method: NotRequired[str]
    removers: NotRequired[list[RemoverReport]]
    shrunk: NotRequired[Shrunk | None]
    visibility: NotRequired[Visibility | None]
    preview_box: NotRequired[list[int]]
    """The [x, y, width, height] of the image that the previews show."""
    strength: NotRequired[str | None]
    """The strength that the delivered image has, or `custom` for an epsilon. None if it is unchanged."""
    damage: NotRequired[float]
    """The low-pass RMSE between the unprotected fill and the unmarked image, where the client stamped the mark."""
    frame: NotRequired[FrameReport | None]
    epsilon: NotRequired[float]
    steps: NotRequired[int]
    seed: NotRequired[int]


@dataclass(frozen=True, eq=False)
class Result:
    report: Report
    picture: Picture
    """The protected or inpainted picture. For verify, the checked one's `after` preview."""
    previews: dict[str, Pixels] = field(default_factory=dict)
    """8-bit sRGB: `before`, `after`, and `NAME/unprotected` and `NAME/protected` for each remover's fills."""

    @property
    def verdict(self) -> str:
        return self.report["verdict"]

    @property
    def pixels(self) -> Pixels:
        """The picture's (height, width, channels) array, at the depth that it was sent in."""
        return self.picture.pixels

    @property
    def image(self) -> Image.Image:
        return self.picture.to_image()

    def to_message(self, job: str, request_image: Picture) -> Message:
        """Of an image in the format of `request_image`, only the box that differs is sent."""
        frames = {f"preview/{name}": pixels for name, pixels in self.previews.items()}
        pixels, request_pixels, body = self.pixels, request_image.pixels, dict(self.report)
        if (pixels.shape, pixels.dtype) == (request_pixels.shape, request_pixels.dtype) and (
            box := find_changed_slices(request_pixels, pixels)
        ):
            body["patch_at"], pixels = [box[1].start, box[0].start], pixels[box]
        return Message(
            "result", job, body, frames | convert_picture_to_frames("picture", Picture(pixels, self.picture.profile))
        )

    @classmethod
    def from_message(cls, message: Message, request_image: Picture) -> Result:
        frames, report = message.frames, dict(message.body)
        previews = {name.removeprefix("preview/"): frames[name] for name in frames if name.startswith("preview/")}
        picture = read_picture_frames(frames, "picture")
        if patch_position := report.pop("patch_at", None):
            (left, top), (width, height), pixels = patch_position, picture.size, request_image.pixels.copy()
            pixels[top : top + height, left : left + width] = picture.pixels
            picture = Picture(pixels, picture.profile)
        return cls(cast(Report, report), picture, previews)
