import torch

from hypervox import nn

x = nn.SparseTensor(torch.ones(2, 1), torch.tensor([[0, 0], [0, 1]], dtype=torch.int32))
layer = nn.Convolution(1, 1, kernel_size=3, dimension=1)
layer(x).F.sum().backward()
assert layer.kernel.grad.flatten().tolist() == [1, 2, 1]
