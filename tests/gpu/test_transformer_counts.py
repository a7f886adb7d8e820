"""On one scan the host limits a GPU, so a transformer's launches and waits have a budget."""

from benchmarks.host.counts import counted, steps


def test_inference_waits_only_for_its_five_sets(card):
    found = counted(card, steps("PointTransformerV3Small")["infer"])
    assert found["launches"] <= 700 and found["waits"] == 5
