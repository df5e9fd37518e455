"""The labels and tooltips of both editors, in an artist's words. Values and defaults come from `Options`."""

from typing import NotRequired, TypedDict

from markpaint.editors.posting import get_default_extension
from markpaint_client.options import OPTIONS, Options
from markpaint_client.sites import load_sites

DEVICE_LABELS = {
    "cpu": "processor",
    "cuda": "NVIDIA or AMD graphics",
    "mps": "Apple graphics",
    "xpu": "Intel graphics",
}
_CHOICE_LABELS = {
    **DEVICE_LABELS,
    "auto": "Automatic",
    "robust": "Any removal",
    "exact": "Only this selection (quick)",
    "paper": "The research paper's test",
    "pixels": "Tinting pixels",
    "flow": "Nudging pixels",
    "both": "Tinting and nudging",
    "frame": "Full frame",
    "artstation": "ArtStation",
    "instagram-story": "Instagram story",
    "deviantart": "DeviantArt",
    "wordpress": "WordPress",
}
_OPTION_TEXTS = {
    "strength": (
        "Strength",
        "Automatic makes the least visible change that holds, up to a see-through frame around the mark."
        " Full frame draws it at its strongest. The others spread a fixed, faint grain over the surroundings.",
    ),
    "site": ("Export for", "The site whose size and file type Export for posting uses. Protect ignores it."),
    "method": (
        "Hold against",
        "Any removal allows for a thief's own brush, crop and JPEG."
        " Only this selection is quick, and fails once the image is resized or saved as JPEG.",
    ),
    "models": ("Removers", "The AI removers to protect against. The default is LaMa, which most removal tools use."),
    "anywhere": ("Whole image", "With nothing selected: wherever a remover is used, it leaves a red patch."),
    "perturbation": ("Work by", "Tint pixels slightly, nudge them by less than a pixel, or both."),
    "device": ("Run on", "A graphics card is many times faster than the processor."),
    "steps": ("Steps", "More steps take longer and hold better. Leave it unset to let markpaint decide."),
    "epsilon": ("Custom strength", "The most that any colour may change, such as 8/255. It overrides Strength."),
    "seed": ("Variation", "Another number gives another pattern."),
    "classical": ("Try a plain fill", "Also try a remover without AI, which no protection can steer."),
}
_CONTROL_TEXTS = {
    "protect": ("Protect", "Add a layer that makes an AI remover redraw or scar the mark. It replaces an earlier one."),
    "export": (
        "Export for posting…",
        "Save a protected copy at the site's size, with your credits, and test that file.",
    ),
    "position": ("Suggest position", "Move the signature's layer to where removing it would do most damage."),
    "check": ("Check again", "Find out whether your edits have weakened the protection."),
    "keep": ("Keep", "Use this result."),
    "retry": ("Try stronger", "Protect again with the settings that are most likely to hold."),
    "discard": ("Discard", "Leave the image as it was."),
    "inspect": ("Inspect at 100%", "See the change at full size, on and off."),
    "toggle": ("Show the protection", "Switch the change on and off."),
    "unprotected": ("Without protection", "What the remover makes of the unprotected image."),
    "protected": ("With protection", "What the remover makes of the protected image."),
    "details": ("Details", "Each removal that was tried, and the figures."),
    "fetch": ("Download", "Download the remover. An interrupted download resumes."),
    "add": ("Choose file…", "Install the remover from a file that you already have, such as big-lama.pt."),
    "target": ("Remover draws", "What a remover should draw where the mark was."),
    "colour": ("Colour", "The colour that a remover should draw."),
    "target-file": ("Image file", "The image that a remover should draw."),
    "target-layer": ("Layer", "The layer that a remover should draw. Hide it, or it is part of the image too."),
    "keep-out": ("Keep out", "No pixel changes under this layer's paint, such as over a face. It may be hidden."),
}
_TARGETS = [("original", "The mark again"), ("colour", "A colour"), ("image", "An image file"), ("layer", "A layer")]


class Declaration(TypedDict):
    label: str
    help: str
    default: NotRequired[object]
    choices: NotRequired[list[tuple[str, str]]]
    """(value, label) pairs. Empty for a number, a boolean or a list of names."""
    extensions: NotRequired[dict[str, str]]
    """For `site`: each value's default file extension."""


def _label_choice(value: str) -> tuple[str, str]:
    label = _CHOICE_LABELS.get(value, value)
    return value, label[0].upper() + label[1:]


def declare_options() -> dict[str, Declaration]:
    """One entry for each field of `Options`."""
    defaults, declarations = Options(), {}
    for name, option in OPTIONS.items():
        label, tooltip = _OPTION_TEXTS[name]
        choices = [_label_choice(value) for value in option.choices]
        declarations[name] = Declaration(label=label, help=tooltip, default=getattr(defaults, name), choices=choices)
    sites = sorted(load_sites())
    declarations["site"]["choices"] = [("", "Full size"), *map(_label_choice, sites)]
    declarations["site"]["extensions"] = {site: get_default_extension(site) for site in ("", *sites)}
    return declarations


def declare_controls() -> dict[str, Declaration]:
    """The buttons, captions and settings that are not options."""
    controls = {name: Declaration(label=label, help=tooltip) for name, (label, tooltip) in _CONTROL_TEXTS.items()}
    controls["target"]["choices"] = _TARGETS
    return controls
