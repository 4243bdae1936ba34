"""Attention one head at a time, for an image encoder in bfloat16 on a CPU.

There, plain matrix products beat PyTorch's fused kernel. In float32 they do not.
"""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

_NAME = "by_head"


def attend_by_head(model: Any) -> None:
    """Switch the image encoder of a SmolVLM, which is not causal and has no grouped heads."""
    AttentionInterface.register(_NAME, _attend)
    AttentionMaskInterface.register(_NAME, sdpa_mask)
    model.set_attn_implementation({"vision_config": _NAME})


def _attend(
    module: Any, query: Any, key: Any, value: Any, mask: Any, *, scaling: float, **options: Any
) -> tuple[torch.Tensor, None]:
    if mask is not None:
        return sdpa_attention_forward(module, query, key, value, mask, scaling=scaling, **options)
    heads = zip(*(states.flatten(0, 1) for states in (query, key, value)), strict=True)
    mixed = torch.stack([((q * scaling) @ k.T).softmax(-1) @ v for q, k, v in heads])
    return mixed.unflatten(0, query.shape[:2]).transpose(1, 2), None
