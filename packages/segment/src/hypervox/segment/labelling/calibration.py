"""The inputs on which an int8 copy is calibrated.

They are synthetic, so the copy depends on the model alone, and blocks, tiles and processes still agree with one pass.
That suffices because a network's inputs are bounded and standardised, whatever the survey.
"""

from collections.abc import Iterator

import numpy as np

from hypervox import nn

from ..data.synthetic import synthetic_scene
from ..inputs.features import Features
from ..inputs.fields import INTENSITY

# A scene's side in metres, its points to the square metre, and the voxel: tall, middling and sparse things.
_SCENES = ((20, 24, 0.25), (32, 12, 0.5), (32, 2, 0.5))


def examples(features: Features) -> Iterator[nn.SparseTensor]:
    for seed, (side, density, voxel) in enumerate(_SCENES):
        scene = synthetic_scene(seed, side, density)
        random = np.random.default_rng(seed)
        codes = scene.fields["classification"]
        shape = (len(scene), features.field_channels)
        encoded = (random.normal(0, 1, (codes.max() + 1, shape[1]))[codes] + random.normal(0, 0.7, shape)).astype("f4")
        for field, span in features.spans:
            if field.name != INTENSITY and not features.is_standardised(field):
                encoded[:, span] = 2 * (encoded[:, span] > 0.5)
        positions = scene.xyz / voxel
        inputs = features.of_samples([positions], [encoded], [positions[:0]])
        yield nn.SparseTensor(inputs.voxels, inputs.cells)
