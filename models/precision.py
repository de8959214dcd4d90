"""The number formats that networks run in."""

import torch

from drivegen.datamodules.errors import InputError

PRECISIONS = {"32-true": None, "bf16-mixed": torch.bfloat16, "16-mixed": torch.float16}


def autocast(device: torch.device, precision: str) -> torch.autocast:
    """What a trainer of this precision would use, for work outside one."""
    return torch.autocast(device.type, PRECISIONS.get(precision), enabled=PRECISIONS.get(precision) is not None)


def precision_for(name: str, device: torch.device) -> str:
    """`auto` is bfloat16 where the hardware multiplies in it."""
    if name == "auto":
        has_it = torch.cuda.is_bf16_supported(False) if device.type == "cuda" else torch.cpu._is_avx512_bf16_supported()
        return "bf16-mixed" if has_it else "32-true"
    if name not in PRECISIONS:
        raise InputError(f"precision is {name!r}. Give auto or one of {', '.join(PRECISIONS)}.")
    return name
