"""VGG-16's features, for the published method's perceptual loss."""

from torch import Tensor
lazy from torchvision.models import vgg

from markpaint.inpainters.contract import Network
from markpaint.inpainters.state import Weights

_FEATURE_LAYER_INDICES = (3, 8, 15, 22, 29)
"""The last ReLU of each of the five stages."""


class Vgg(Network):
    anchor_key = "28.weight"

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.layers = vgg.make_layers(vgg.cfgs["D"])[: _FEATURE_LAYER_INDICES[-1] + 1]
        self.layers.load_state_dict(
            {key: weights.get_tensor(key, *parameter.shape) for key, parameter in self.layers.state_dict().items()}
        )

    def forward(self, image: Tensor) -> list[Tensor]:
        feature_maps = []
        for index, layer in enumerate(self.layers):
            image = layer(image)
            if index in _FEATURE_LAYER_INDICES:
                feature_maps.append(image)
        return feature_maps
