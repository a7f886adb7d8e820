import numpy as np
import torch

import MinkowskiEngine as ME

index = ME.utils.sparse_quantize(np.array([[0.2], [0.4], [1.5]]), return_index=True)  # 0.4 gives the index alone.
assert sorted(index.tolist()) == [0, 2]
layer = ME.MinkowskiConvolution(1, 1, kernel_size=3, has_bias=False, dimension=1)
layer(ME.SparseTensor(feats=torch.ones(2, 1), coords=torch.IntTensor([[0, 0], [0, 1]]))).F.sum().backward()
assert layer.kernel.grad.flatten().tolist() == [1, 2, 1]
