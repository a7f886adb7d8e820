import torch

from hypervox import kernels

assert kernels.backend_for(torch.device("cpu")) == "cpp"
cells = kernels.cell_set(torch.tensor([[0, 0], [0, 1]], dtype=torch.int32))
ahead = kernels.kernel_map(cells, cells, offsets=(0, 1), scale=(1,))
out = kernels.convolution(torch.tensor([[1.0], [2.0]]), torch.tensor([[[1.0]], [[10.0]]]), ahead)
assert out.tolist() == [[21.0], [2.0]]
