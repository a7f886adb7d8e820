"""torch's functions on the features of a sparse tensor or a field."""

from torch import Tensor

from hypervox.nn import TensorBase, functional


def _wrap_tensor(input: TensorBase, F: Tensor) -> TensorBase:
    """Other features on the coordinates of a sparse tensor or a field. Programs import it despite its name."""
    return input.with_features(F)


alpha_dropout = functional.alpha_dropout
batch_norm = functional.batch_norm
binary_cross_entropy = functional.binary_cross_entropy
binary_cross_entropy_with_logits = functional.binary_cross_entropy_with_logits
celu = functional.celu
cross_entropy = functional.cross_entropy
dropout = functional.dropout
elu = functional.elu
gelu = functional.gelu
glu = functional.glu
gumbel_softmax = functional.gumbel_softmax
hardshrink = functional.hardshrink
hardsigmoid = functional.hardsigmoid
hardswish = functional.hardswish
hardtanh = functional.hardtanh
hinge_embedding_loss = functional.hinge_embedding_loss
kl_div = functional.kl_div
l1_loss = functional.l1_loss
leaky_relu = functional.leaky_relu
linear = functional.linear
log_softmax = functional.log_softmax
logsigmoid = functional.logsigmoid
mse_loss = functional.mse_loss
multi_margin_loss = functional.multi_margin_loss
multilabel_margin_loss = functional.multilabel_margin_loss
multilabel_soft_margin_loss = functional.multilabel_soft_margin_loss
nll_loss = functional.nll_loss
normalize = functional.normalize
poisson_nll_loss = functional.poisson_nll_loss
prelu = functional.prelu
relu = functional.relu
relu6 = functional.relu6
rrelu = functional.rrelu
selu = functional.selu
sigmoid = functional.sigmoid
silu = functional.silu
smooth_l1_loss = functional.smooth_l1_loss
soft_margin_loss = functional.soft_margin_loss
softmax = functional.softmax
softmin = functional.softmin
softplus = functional.softplus
softshrink = functional.softshrink
softsign = functional.softsign
tanh = functional.tanh
tanhshrink = functional.tanhshrink
threshold = functional.threshold
