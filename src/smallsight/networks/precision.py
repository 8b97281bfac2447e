"""Training in bfloat16, on the devices that have it. Scores are always read in float32."""

import torch


def has_bfloat16(device: torch.device) -> bool:
    """Other devices only imitate it, which is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def autocast(device: torch.device, enabled: bool = True) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and has_bfloat16(device))
