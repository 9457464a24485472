"""Half precision, on the hardware that has it."""

import torch


def fastest_precision(device: torch.device) -> torch.autocast:
    """A CPU that only emulates bfloat16 is many times slower with it than without."""
    native = device.type == "cuda" or bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16, enabled=native)
