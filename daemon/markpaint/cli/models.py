"""List, fetch, add, remove and choose the networks."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from markpaint.cli.arguments import add_json_argument
from markpaint.cli.progress import progress_bar
from markpaint.inpainters import store
from markpaint.inpainters.choice import load_model_choice, save_model_choice
from markpaint.inpainters.registry import Model, find_model
from markpaint_client.eta import EtaEstimator


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(action="list", json=False)
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    add_json_argument(actions.add_parser("list", help="show each model and whether it is installed"))
    actions.add_parser("fetch", help="download a model, or resume its download").add_argument("name", metavar="NAME")
    add = actions.add_parser("add", help="install a model from a file that you have")
    add.add_argument("name", metavar="NAME", help="NAME:LABEL keeps it beside other checkpoints of that network")
    add.add_argument("files", metavar="FILE", type=Path, nargs="+")
    actions.add_parser("remove", help="delete a model's weights").add_argument("name", metavar="NAME")
    use = actions.add_parser("use", help="save the models for jobs that name none; with no name, go back to lama")
    use.add_argument("names", metavar="NAME[,NAME]", nargs="*")


def fetch(model: Model) -> None:
    stage, estimator = f"downloading {model.name} ({model.size / 1e6:.0f} MB)", EtaEstimator()
    with progress_bar() as show_progress:

        def on_progress(byte_count: int) -> None:
            show_progress(stage, byte_count, model.size, estimator.update(byte_count, model.size))

        store.fetch(model, on_progress)


def describe_models() -> list[dict[str, object]]:
    return [
        {
            "name": model.name,
            "title": model.title,
            "installed": (path := store.get_installed_path(model)) is not None,
            "path": path and str(path),
            "licence": model.licence,
            "bytes": model.size,
            "source": store.list_source_urls(model)[0],
            "tested_with": model.tested_with,
        }
        for model in store.known_models()
    ]


def print_models(with_sources: bool = False) -> None:
    for model in store.known_models():
        state = "installed" if store.get_installed_path(model) else "not installed"
        details = f"{model.title}; {model.licence}; {model.size / 1e6:.0f} MB; tested with {model.tested_with}"
        print(f"{model.name:12} {state:14} {details}")
        if with_sources:
            for url in store.list_source_urls(model):
                print(f"{'':28}{url}")
    print(f"Jobs that name no model use: {', '.join(load_model_choice()) or 'lama (the default)'}")


def run(arguments: Namespace) -> int:
    if arguments.action in ("fetch", "add"):
        model = find_model(arguments.name)
        if arguments.action == "fetch":
            fetch(model)
        else:
            store.add(model, *arguments.files)
        print(f"{model.name} is installed at {store.get_installed_path(model)}")
    elif arguments.action == "remove":
        model = find_model(arguments.name)
        path = store.remove(model)
        print(f"Removed {path}" if path else f"{model.name} is not installed.")
    elif arguments.action == "use":
        save_model_choice([name.strip() for names in arguments.names for name in names.split(",")])
        print_models()
    elif arguments.json:
        print(json.dumps({"models": describe_models(), "choice": load_model_choice()}))
    else:
        print_models(with_sources=True)
    return 0
