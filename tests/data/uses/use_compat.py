import torch

import MinkowskiEngine as ME

coordinates = ME.utils.batched_coordinates([ME.utils.sparse_quantize(torch.tensor([[0.2], [0.4], [1.5]]))])
layer = ME.MinkowskiConvolution(1, 1, kernel_size=3, dimension=1)
layer(ME.SparseTensor(torch.ones(2, 1), coordinates)).F.sum().backward()
assert layer.kernel.grad.flatten().tolist() == [1, 2, 1]
