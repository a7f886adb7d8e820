"""Weights of our own Point Transformer V3 mean what they meant in 0.2.0."""

import pytest

from hypervox import nn
from packages.nn.tests.test_resnets import state_from_names
from tests import kit

# The mean square of each class's scores, from 0.2.0.
RECORDED = [120.575364789, 126.22219325, 1261.22233501, 8.07435606027]


class EveryCurve(nn.models.PointTransformerV3):
    ENCODER, ENCODER_DEPTHS = (8, 16, 16), (3, 1, 4)
    DECODER, DECODER_DEPTHS = (8, 8), (2, 1)
    HEAD_CHANNELS, PATCH_SIZE = 4, 16


def mean_squares():
    net = EveryCurve(3, 4).double().eval()
    net.load_state_dict(state_from_names(net))
    cells = kit.cells(300, (20, 9, 6), low=-3)
    return net(nn.SparseTensor(cells[:, 1:].double().sin(), cells)).F.square().mean(0).tolist()


def test_scores_are_those_of_the_last_release():
    assert mean_squares() == pytest.approx(RECORDED, rel=1e-9)
