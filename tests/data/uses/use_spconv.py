import numpy as np
import torch

import spconv.pytorch as spconv
from cumm import tensorview

x = spconv.SparseConvTensor(torch.ones(2, 1), torch.tensor([[0, 0], [0, 1]], dtype=torch.int32), [4], batch_size=1)
layer = spconv.SubMConv1d(1, 1, 3)
layer(x).features.sum().backward()
assert layer.weight.grad.flatten().tolist() == [1, 2, 1]
assert tensorview.from_numpy(np.ones(2, np.float32)).numpy().tolist() == [1, 1]
