"""The networks that markpaint knows, and where their weights come from."""

import re
from dataclasses import dataclass, replace

from markpaint_client.errors import InputError


@dataclass(frozen=True)
class HubFile:
    repository: str
    revision: str
    name: str = "model.safetensors"


@dataclass(frozen=True)
class Model:
    name: str
    title: str
    licence: str
    source: str | HubFile
    """A URL or hub file; or, without a `pin`, a description of where to find the file."""
    size: int
    """Bytes, of the download where that is known, and otherwise of the weights."""
    pin: str | None = None
    """The checksum of the download, as `matches_checksum` takes it."""
    tested_with: str = "synthetic weights only"
    """The kind of weights that this project has run the network on."""
    is_inpainter: bool = True
    mirror: str | HubFile | None = None
    """A second source of the same file, tried when `source` fails."""

    @property
    def network(self) -> str:
        return self.name.partition(":")[0]


LAMA = Model(
    "lama",
    "LaMa",
    "Apache-2.0",
    "https://github.com/Sanster/models/releases/download/add_big_lama/big-lama.pt",
    205_669_692,
    "sha256:344c77bbcb158f17dd143070d1e789f38a66c04202311ae3a258ef66667a9ea9",
    mirror=HubFile("signature-ai/big-lama", "0c69ed801efa8bda408da0a9203da9800d0ea9e7", "big-lama.pt"),
)
MAE = Model(
    "mae",
    "ViT-MAE",
    "Apache-2.0",
    HubFile("facebook/vit-mae-base", "25b184bea5538bf5c4c852c79d221195fdd2778d"),
    447_670_680,
    "sha256:479dcef4bd5df06259399027b789f21e9d9a1b79f37155a64176d55bc26fdae8",
    "real weights",
)
VGG = Model(
    "vgg16",
    "VGG-16 (the loss of --method paper)",
    "BSD-3-Clause",
    HubFile("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f"),
    553_432_986,
    "sha256:57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    "real weights",
    is_inpainter=False,
)
_GITHUB_RAW_URL, _DRIVE_FOLDER_URL = "https://raw.githubusercontent.com/", "https://drive.google.com/drive/folders/"
HIFILL = Model(
    "hifill",
    "HiFill",
    "BSD-3-Clause",
    f"{_GITHUB_RAW_URL}Atlas200dk/sample-imageinpainting-HiFill/0ab5a724d877f000c7233e9556a868b5a731c2dc/GPU_CPU/pb/hifill.pb",
    11_150_094,
    "sha256:5d195910ccda6c7bd91c648250e3bfbb231f8750fe7625726872331ced4db999",
    "real weights",
)
_OTHER_MODELS = (
    Model(
        "migan",
        "MI-GAN",
        "MIT code; the weights' licence is unclear",
        "https://github.com/Sanster/models/releases/download/migan/migan_traced.pt",
        27_048_675,
        "md5:76eb3b1a71c400ee3290524f7a11b89c",
    ),
    Model(
        "generative",
        "Generative (DeepFill v1)",
        "MIT (the PyTorch port)",
        "gen_00430000.pt at https://drive.google.com/file/d/1qbfA5BP9yzdTFFmiOTvYARUYgW1zwBBK",
        14_400_000,
    ),
    Model(
        "gmcnn",
        "GMCNN",
        "MIT",
        "10_net_GM.pth at https://drive.google.com/file/d/1lx0BHKQ-GsbFu60ocYm4wK1HVfv7uean",
        50_200_000,
    ),
    Model(
        "edgeconnect",
        "EdgeConnect",
        "CC BY-NC 4.0 (non-commercial)",
        f"EdgeModel_gen.pth and InpaintingModel_gen.pth in {_DRIVE_FOLDER_URL}158ch9Psjop0mQEdeIp9DKjrYIGTDsZKN",
        86_100_000,
    ),
    Model(
        "rfr",
        "RFR",
        "MIT",
        f"checkpoint_paris.pth in {_DRIVE_FOLDER_URL}1EbRSL6SlJqeMliT9qU8V5g0idJqvirZr",
        124_900_000,
    ),
    Model(
        "rn",
        "RN",
        "MIT",
        f"{_GITHUB_RAW_URL}geekyutao/RN/b0a9476bd78d0681b572aebb881766c2072f94dc/pretrained_model/"
        "x_admin.cluster.localRN-0.8RN-Net_bs_14_epoch_3.pth",
        46_400_000,
        "git:8e294bcdc66393dc804b02171b36c3664699b239",
    ),
    Model(
        "crfill",
        "CR-Fill",
        "CC BY-NC 4.0 (non-commercial)",
        f"{_GITHUB_RAW_URL}zengxianyu/crfill/c2f05b1640df0cdde185c8b66d6541ac2fe63c4a/files/model_256.pth",
        16_200_000,
        "git:4830aa5350d7c2efa44893996b9169a11fa852ed",
    ),
)
MODELS = {model.name: model for model in (LAMA, HIFILL, MAE, *_OTHER_MODELS, VGG)}
INPAINTERS = {name: model for name, model in MODELS.items() if model.is_inpainter}


def find_model(name: str, candidates: dict[str, Model] = MODELS) -> Model:
    """`rfr:paris` names one more checkpoint of `rfr`, which can only come from a file of the user's."""
    network, colon, label = name.lower().partition(":")
    if network not in candidates:
        raise InputError(f"No model is named {name!r}; choose from {', '.join(candidates)}.")
    model = candidates[network]
    if not colon:
        return model
    if not re.fullmatch(r"[a-z0-9_-]{1,40}", label):
        raise InputError(f"What follows the colon in {name!r} must be up to 40 letters, digits, - or _.")
    title = f"{model.title} ({label})"
    return replace(
        model, name=f"{network}:{label}", title=title, source="your own checkpoint", pin=None, tested_with="none"
    )
