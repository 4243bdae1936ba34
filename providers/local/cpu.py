"""What makes a SmolVLM faster in bfloat16 on a CPU. In float32, PyTorch's own kernels win."""

from functools import partial
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask
from transformers.modeling_outputs import BaseModelOutput

_BY_HEAD = "by_head"
_onednn: Any = torch.ops.mkldnn


def speed_up(model: Any) -> None:
    AttentionInterface.register(_BY_HEAD, _attend_by_head)
    AttentionMaskInterface.register(_BY_HEAD, sdpa_mask)
    model.set_attn_implementation({"vision_config": _BY_HEAD})
    vision = model.base_model.vision_model
    vision.encoder.forward = partial(_tile_by_tile, vision.encoder.layers)
    for layer in vision.encoder.layers if vision.config.hidden_act == "gelu_pytorch_tanh" else ():
        layer.mlp.fc1 = _Packed(layer.mlp.fc1, gelu=True)
        layer.mlp.activation_fn = torch.nn.Identity()
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if type(child) is torch.nn.Linear:
                setattr(parent, name, _Packed(child))


class _Packed(torch.nn.Module):
    """A linear layer whose weights are laid out for the kernel once, and not on every call."""

    def __init__(self, linear: torch.nn.Linear, *, gelu: bool = False) -> None:
        super().__init__()
        self._weight = _onednn._reorder_linear_weight(linear.weight.detach(), None)
        self._bias = linear.bias
        self._then: tuple[str, list[float], str] = (
            ("gelu", [], "tanh") if gelu else ("none", [], "")
        )

    def forward(self, states: torch.Tensor) -> Any:
        return _onednn._linear_pointwise(states, self._weight, self._bias, *self._then)


def _tile_by_tile(layers: Any, inputs_embeds: Any, attention_mask: Any = None) -> BaseModelOutput:
    """One tile's states fit in the processor's cache."""
    tiles = list(inputs_embeds.split(1))
    for index in range(len(tiles)):
        mask = None if attention_mask is None else attention_mask[index : index + 1]
        for layer in layers:
            tiles[index] = layer(tiles[index], mask)
    states: Any = torch.cat(tiles)
    return BaseModelOutput(last_hidden_state=states)


def _attend_by_head(
    module: Any, query: Any, key: Any, value: Any, mask: Any, *, scaling: float, **options: Any
) -> tuple[torch.Tensor, None]:
    """For the image encoder, which is not causal and has no grouped heads."""
    if mask is not None:
        return sdpa_attention_forward(module, query, key, value, mask, scaling=scaling, **options)
    heads = zip(*(states.flatten(0, 1) for states in (query, key, value)), strict=True)
    mixed = torch.stack([((q * scaling) @ k.T).softmax(-1) @ v for q, k, v in heads])
    return mixed.unflatten(0, query.shape[:2]).transpose(1, 2), None
