"""What programs ask about torch."""

import re

import torch

__all__ = ["PYTORCH_VERSION", "TORCH_HAS_AMP"]

PYTORCH_VERSION = [int(number) for number in re.findall(r"\d+", torch.__version__)[:3]]
TORCH_HAS_AMP = True
is_amp_enabled = torch.is_autocast_enabled
