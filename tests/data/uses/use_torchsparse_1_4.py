import torch

import torchsparse
from torchsparse import nn

x = torchsparse.SparseTensor(torch.ones(2, 1), torch.tensor([[1, 1, 1, 0], [5, 1, 1, 0]], dtype=torch.int32))
out = nn.Conv3d(1, 1, kernel_size=2, stride=2)(x)
assert sorted(out.C.tolist()) == [[0, 0, 0, 0], [4, 0, 0, 0]]  # 1.4 puts the sample last, and keeps the finest unit.
