"""What to put in a bug report."""

import importlib.metadata
import platform

import torch


def print_diagnostics() -> None:
    """Print the versions of Python, torch and hypervox, and the GPUs. `hypervox doctor` tests them too."""
    print(f"Python {platform.python_version()} on {platform.platform()}")
    print(f"torch {torch.__version__}, CUDA {torch.version.cuda}, {torch.get_num_threads()} threads")
    for found in importlib.metadata.distributions(name="hypervox-compat"):
        print(f"MinkowskiEngine's API from hypervox {found.version}")
    for index in range(torch.cuda.device_count()):
        print(f"cuda:{index} {torch.cuda.get_device_name(index)}")
