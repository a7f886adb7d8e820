"""Every benchmark, by the name that `python -m benchmarks` takes.

A case is a module with two functions. `add_arguments(parser)` declares its flags, and `run(args)` yields its results
as dictionaries. Only the chosen case is imported, since each needs other libraries.
"""

from typing import NamedTuple


class Case(NamedTuple):
    module: str
    summary: str


CASES = {
    "yardstick": Case("cpu.yardstick", "MinkUNet18's inference and training step, on one library"),
    "peers": Case("cpu.peers", "The yardstick on hypervox, spconv and MinkowskiEngine, with a chart"),
    "precisions": Case("cpu.precisions", "bfloat16 and int8 beside float32, with each instruction set"),
    "exported": Case("cpu.exported", "Networks exported to ONNX and AOTInductor"),
    "layers": Case("cpu.layers", "The other layers beside a convolution"),
    "attention": Case("cpu.attention", "Attention in windows and patches, beside a convolution and torch's own"),
    "long-run": Case("cpu.long_run", "Memory over thousands of training steps"),
    "voxelize": Case("points.voxelize", "Quantization beside NumPy"),
    "search": Case("points.search", "Nearest neighbours and radius searches beside SciPy"),
    "superpoints": Case("points.superpoints", "The quality of superpoints, and their time"),
    "conditions": Case("labelling.conditions", "A trained model's scores on noisy, sloped and thinned tiles"),
    "ground": Case("labelling.ground", "A model's ground class on labelled surveys, and the error of its terrain"),
    "learning": Case("labelling.learning", "Fine-tuning, a rare class, and the memory that training takes"),
    "streaming": Case("labelling.streaming", "The time and memory of labelling large surveys"),
    "counts": Case("host.counts", "Kernel launches and synchronisations, on an imitated GPU"),
    "host-time": Case("host.beside_peer", "The host's time for a step, beside spconv-triton's"),
    "release": Case("release.compare", "This tree beside a release, taking turns step by step"),
    "gpu": Case("gpu.run", "Tests on a GPU, and the race against spconv"),
    "gpu-pack": Case("gpu.pack", "Pack that run for a machine with no network"),
    "gpu-chart": Case("gpu.chart", "Draw the chart of that run from its results"),
}
