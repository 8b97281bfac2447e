"""Training in bfloat16, on the processors that have it. Scores are always read in float32."""

import torch


def has_bfloat16() -> bool:
    """Others only imitate it, which is slower than float32. An older torch cannot tell."""
    can_tell = hasattr(torch.cpu, "get_capabilities")
    return can_tell and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def autocast() -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16())
