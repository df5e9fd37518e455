"""Which weights are installed, and where. Only `add` imports torch."""

from pathlib import Path

from huggingface_hub import constants

from markpaint.inpainters.download import ProgressCallback, download_file
from markpaint.inpainters.registry import MODELS, HubFile, Model, find_model
from markpaint_client.errors import InputError
from markpaint_client.home import get_home_directory
lazy from markpaint.inpainters.checkpoints import convert_checkpoint


def _get_models_directory() -> Path:
    return get_home_directory() / "models"


def get_converted_path(model: Model) -> Path:
    # Windows allows no colon in a name.
    return _get_models_directory() / f"{model.name.replace(':', '.')}.safetensors"


def get_hub_cache_path(source: HubFile) -> Path:
    """Return where Hugging Face's client caches the file, so that neither downloads it twice."""
    directory_name = "models--" + source.repository.replace("/", "--")
    return Path(constants.HF_HUB_CACHE, directory_name, "snapshots", source.revision, source.name)


def list_source_urls(model: Model) -> list[str]:
    """Return the URL of the source and of any mirror. For a model without a pin, the source is a description."""
    return [
        f"{constants.ENDPOINT}/{source.repository}/resolve/{source.revision}/{source.name}"
        if isinstance(source, HubFile)
        else source
        for source in (model.source, model.mirror)
        if source
    ]


def get_installed_path(model: Model) -> Path | None:
    """A file that the user added takes precedence over the hub's."""
    candidate_paths = [
        get_converted_path(model),
        *([get_hub_cache_path(model.source)] if isinstance(model.source, HubFile) else []),
    ]
    return next((path for path in candidate_paths if path.exists()), None)


def known_models() -> list[Model]:
    """Return the registry's models, then the labelled checkpoints that the user has added."""
    names = (path.stem.replace(".", ":") for path in sorted(_get_models_directory().glob("*.*.safetensors")))
    return [*MODELS.values(), *(find_model(name) for name in names if name.partition(":")[0] in MODELS)]


def format_install_hint(model: Model) -> str:
    add_command = f"`markpaint models add {model.name} FILE`"
    if model.pin is None:
        return f"run {add_command} with {model.source}"
    return f"run `markpaint models fetch {model.name}`, or {add_command} if you have the file"


def add(model: Model, *files: Path) -> None:
    """Install the weights in `files`, if they are exactly this network's."""
    convert_checkpoint(model, files, get_converted_path(model))


def fetch(model: Model, on_progress: ProgressCallback) -> None:
    if model.pin is None:
        raise InputError(f"{model.title} has no stable address to fetch it from; {format_install_hint(model)}.")
    urls = list_source_urls(model)
    if isinstance(model.source, HubFile):
        # The hub's client does not resume an interrupted download.
        download_file(urls, get_hub_cache_path(model.source), model.pin, on_progress)
    elif get_installed_path(model) is None:
        download_path = get_home_directory() / "downloads" / f"{model.name}.pt"
        # Some sizes are estimates.
        download_file(urls, download_path, model.pin, lambda byte_count: on_progress(min(byte_count, model.size)))
        add(model, download_path)
        download_path.unlink()


def remove(model: Model) -> Path | None:
    """Delete the weights in use, and return where they were."""
    path = get_installed_path(model)
    if path is not None:
        # The hub's client stores the bytes elsewhere in its cache, behind a link.
        if path != get_converted_path(model):
            path.resolve().unlink()
        path.unlink(missing_ok=True)
    return path
