import torch

from flex_gemm.ops.spconv import sparse_submanifold_conv3d

weight = torch.ones(1, 1, 1, 3, 1, requires_grad=True)
coords = torch.tensor([[0, 0, 0, 0], [0, 0, 0, 1]], dtype=torch.int32)
sparse_submanifold_conv3d(torch.ones(2, 1), coords, (1, 1, 4, 4, 4), weight)[0].sum().backward()
assert weight.grad.flatten().tolist() == [1, 2, 1]
