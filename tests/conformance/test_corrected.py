"""Inputs on which MinkowskiEngine fails, or was reported to, with the right answers."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import MinkowskiEngine as ME


def sparse(rows, **options):
    """A one-channel tensor from {(batch, *cell): value}."""
    features = torch.tensor([[float(v)] for v in rows.values()], requires_grad=True)
    return ME.SparseTensor(features, torch.tensor(list(rows), dtype=torch.int32), **options)


def table(x):
    return dict(zip(map(tuple, x.C.tolist()), x.F[:, 0].tolist(), strict=False))


def with_kernel(layer, values):
    with torch.no_grad():
        layer.kernel.copy_(torch.as_tensor(values, dtype=torch.float32).reshape(layer.kernel.shape))
    return layer


def random_cells(rows, span, dim=3):
    generator = torch.Generator().manual_seed(rows)
    cells = torch.randint(-span, span, (rows, dim), generator=generator).unique(dim=0)
    return ME.utils.batched_coordinates([cells])


# Quantization


class FloatLabelledPoints(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, index):
        points = torch.tensor([[0.1, 0.1], [0.2, 0.2], [0.6, 0.1], [-0.1, 0.1], [-0.2, 0.2]])
        labels = torch.tensor([[1.0], [1.0], [0.0], [0.0], [1.0]])
        return ME.utils.sparse_quantize(points, points, labels, ignore_label=-100, quantization_size=0.5)


@pytest.mark.parametrize("workers", [0, 2])
def test_tensors_with_float_column_labels_in_a_data_loader(workers):
    loader = DataLoader(FloatLabelledPoints(), 2, num_workers=workers, collate_fn=ME.utils.batch_sparse_collate)
    cells, features, labels = next(iter(loader))
    assert cells.tolist() == [[b, x, 0] for b in (0, 1) for x in (0, 1, -1)]
    assert features.shape == (6, 2)
    assert labels.tolist() == [1, 0, -100] * 2


def test_ignore_label_lands_on_the_voxel_in_conflict():
    cells = np.array([[4, 0], [4, 0], [9, 0], [9, 0]], np.int32)
    _, labels = ME.utils.sparse_quantize(cells, labels=np.array([3, 3, 5, 6], np.int32), ignore_label=255)
    assert labels.tolist() == [3, 255]


def test_maps_only_holds_when_labels_are_given():
    cells, labels = np.array([[1, 2], [1, 2], [4, 5]]), np.zeros(3, np.int32)
    index = ME.utils.sparse_quantize(cells, labels=labels, return_index=True, return_maps_only=True)
    assert index.tolist() == [0, 2]


def test_column_major_points():
    points = np.asfortranarray([[0.5, 1.5, 2.5], [0.6, 1.6, 2.6], [3.0, 3.0, 3.0]])
    assert ME.utils.sparse_quantize(points).tolist() == [[0, 1, 2], [3, 3, 3]]


@pytest.mark.parametrize("bad", [np.nan, np.inf, 3e9])
def test_points_that_no_cell_can_hold_are_refused(bad):
    with pytest.raises(ValueError):
        ME.utils.sparse_quantize(np.array([[0.0, 0.0], [1.0, bad]]))


def test_boolean_duplicates_merge_by_or_and_stay_boolean():
    cells = torch.IntTensor([[0, 1, 1], [0, 1, 1], [0, 0, 2]])
    features = torch.tensor([[True, False], [False, True], [False, True]])
    x = ME.SparseTensor(features, cells, quantization_mode=ME.SparseTensorQuantizationMode.UNWEIGHTED_SUM)
    assert x.F.dtype == torch.bool and x.F.tolist() == [[True, True], [False, True]]
    coo = x.sparse()[0].coalesce()
    assert coo.dtype == torch.bool and coo.to_dense().sum() == 3


def test_max_pool_quantization():
    generator = torch.Generator().manual_seed(0)
    points = (torch.rand(60, 4, generator=generator) - 0.5) * torch.tensor([0, 4, 4, 4])
    features = torch.randn(60, 2, generator=generator)
    x = ME.TensorField(features, points, quantization_mode=ME.SparseTensorQuantizationMode.MAX_POOL).sparse()
    expected = [features[(points.floor() == cell).all(1)].max(0).values for cell in x.C]
    assert torch.equal(x.F, torch.stack(expected))


# Kernel shapes


@pytest.mark.parametrize("container", [torch.IntTensor, np.array, list])
@pytest.mark.parametrize("step", [1, 4])
def test_custom_offsets_count_in_cells_of_the_input(container, step):
    offsets = container([[0, 0], [2, 0], [0, -1]])
    shape = ME.KernelGenerator(5, region_type=ME.RegionType.CUSTOM, region_offsets=offsets, dimension=2)
    conv = with_kernel(ME.MinkowskiConvolution(1, 1, kernel_generator=shape, dimension=2), [1, 10, 100])
    x = sparse({(0, 0, 0): 1, (0, 2 * step, 0): 2, (0, 0, -step): 3}, tensor_stride=step)
    assert conv(x).F[:, 0].tolist() == [321, 2, 3]


def test_average_pooling_over_a_hollow_region():
    posts = torch.IntTensor([(x, y, z) for x in (-3, 3) for y in (-3, 3) for z in range(-3, 4)])
    shape = ME.KernelGenerator(
        [7, 7, 7], (1, 1, 1), False, region_type=ME.RegionType.CUSTOM, region_offsets=posts, dimension=3
    )  # dilation=False means no dilation
    pool = ME.MinkowskiAvgPooling(kernel_generator=shape, dimension=3)
    x = sparse({(0, 0, 0, 0): 1, (0, 3, 3, 1): 4, (0, -3, 3, -2): 8, (0, 1, 0, 0): 16})
    assert pool(x).F[:, 0].tolist() == [6, 1, 1, 0]


def test_hybrid_kernel_is_a_cube_in_space_and_a_cross_in_time():
    axes = [ME.RegionType.HYPER_CUBE] * 3 + [ME.RegionType.HYPER_CROSS]
    shape = ME.KernelGenerator(3, region_type=ME.RegionType.HYBRID, axis_types=axes, dimension=4)
    conv = with_kernel(ME.MinkowskiConvolution(1, 1, kernel_generator=shape, dimension=4), [1] * 29)
    cells = list(itertools.product((-1, 0, 1), repeat=4))
    reached = table(conv(sparse({(0, *cell): not any(cell) for cell in cells})))
    assert reached == {(0, *cell): float(cell[3] == 0 or not any(cell[:3])) for cell in cells}


def test_hybrid_kernel_order():
    axes = [ME.RegionType.HYPER_CUBE] * 2 + [ME.RegionType.HYPER_CROSS]
    shape = ME.KernelGenerator(3, region_type=ME.RegionType.HYBRID, axis_types=axes, dimension=3)
    square = [(0, 0), (-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1)]
    offsets = [(x, y, 0) for x, y in square] + [(0, 0, -1), (0, 0, 1)]
    conv = with_kernel(ME.MinkowskiConvolution(1, 11, kernel_generator=shape, dimension=3), torch.eye(11))
    assert conv(sparse({(0, *offset): k for k, offset in enumerate(offsets)})).F[0].tolist() == list(range(11))


def test_convolution_onto_bare_coordinates_has_a_real_stride():
    conv = ME.MinkowskiConvolution(1, 1, 3, dimension=1)
    assert conv(sparse({(0, 1): 1}), torch.IntTensor([[0, 2]])).tensor_stride == [1]


def test_even_kernel_expands_to_the_cells_that_it_feeds():
    conv = with_kernel(ME.MinkowskiConvolution(1, 1, 2, expand_coordinates=True, dimension=1), [1, 10])
    assert table(conv(sparse({(0, 5): 1, (0, 6): 2}))) == {(0, 4): 10, (0, 5): 21, (0, 6): 2}


def test_pointwise_convolution_honours_requested_coordinates():
    conv = with_kernel(ME.MinkowskiConvolution(1, 1, 1, dimension=1), [2])
    assert table(conv(sparse({(0, 1): 1, (0, 2): 5}), torch.IntTensor([[0, 2], [0, 7]]))) == {(0, 2): 10, (0, 7): 0}


def test_striding_is_exact_for_large_coordinates():
    far = 2**30 + 6
    x = sparse({(0, far + 1): 1, (0, -far - 1): 2})
    assert table(ME.MinkowskiSumPooling(2, 2, dimension=1)(x)) == {(0, far): 1, (0, -far - 2): 2}


# Empty tensors and pruning


def test_empty_input_gives_empty_output_and_zero_gradients():
    conv = ME.MinkowskiConvolution(1, 3, 3, stride=2, dimension=3)
    out = conv(ME.SparseTensor(torch.zeros(0, 1), torch.zeros(0, 4, dtype=torch.int32)))
    out.F.sum().backward()
    assert out.F.shape == (0, 3) and out.C.shape == (0, 4) and not conv.kernel.grad.any()


def test_pruning_keeps_the_order_of_rows():
    cells = random_cells(60, 4).flip(0)
    keep = torch.arange(len(cells)) % 3 > 0
    assert torch.equal(ME.MinkowskiPruning()(ME.SparseTensor(torch.ones(len(cells), 1), cells), keep).C, cells[keep])


def test_kernel_map_from_a_tensor_pruned_to_nothing():
    x = sparse({(0, 0): 1, (0, 1): 2})
    nothing = ME.MinkowskiPruning()(x, torch.tensor([False, False]))
    assert not x.coordinate_manager.kernel_map(nothing.coordinate_map_key, x.coordinate_map_key)


def test_pruned_tensor_passes_through_a_skip_connection():
    cells = random_cells(60, 4)
    x = ME.SparseTensor(torch.randn(len(cells), 2), cells)
    kept = ME.MinkowskiPruning()(x, torch.arange(len(x)) % 2 == 0)
    down, up = (
        ME.MinkowskiConvolution(2, 2, 2, 2, dimension=3),
        ME.MinkowskiConvolutionTranspose(2, 2, 2, 2, dimension=3),
    )
    fresh = ME.SparseTensor(kept.F, kept.C)
    torch.testing.assert_close(ME.cat(up(down(kept)), kept).F, ME.cat(up(down(fresh)), fresh).F)


def test_max_pooling_over_an_empty_window_is_zero():
    assert table(ME.MinkowskiMaxPooling(1, 2, dimension=1)(sparse({(0, 1): -1, (0, 4): -5}))) == {(0, 0): 0, (0, 4): -5}


# Samples of a batch


@pytest.mark.parametrize("pool", ["MinkowskiGlobalAvgPooling", "MinkowskiGlobalMaxPooling"])
def test_global_pooling_rows_follow_the_batch_index(pool):
    x = sparse({(b, i): 10 * b for b in range(5) for i in range(b + 1)})
    pooled = getattr(ME, pool)()(x)
    assert pooled.C[:, 0].tolist() == [0, 1, 2, 3, 4]
    torch.testing.assert_close(pooled.F[:, 0], torch.arange(5) * 10.0)
    torch.testing.assert_close(ME.MinkowskiBroadcast()(x, pooled).F, x.F)


def test_global_average_of_a_field():
    field = ME.TensorField(torch.tensor([[1.0], [3.0], [8.0]]), torch.tensor([[0, 0.1], [0, 0.2], [1, 0.3]]))
    assert ME.MinkowskiGlobalAvgPooling()(field).F.tolist() == [[2], [8]]


def test_stable_instance_norm_runs():
    out = ME.MinkowskiStableInstanceNorm(1)(sparse({(0, 0): 1, (0, 1): 3, (1, 0): 10, (1, 1): 30}))
    torch.testing.assert_close(out.F[:, 0], torch.tensor([-1.0, 1, -1, 1]), rtol=0, atol=1e-4)


# Arithmetic, slicing, interpolation, dense


def test_absent_cells_count_as_zero_in_a_product():
    a = sparse({(0, 0): 2, (0, 1): 3})
    b = sparse({(0, 1): 5, (0, 2): 7}, coordinate_manager=a.coordinate_manager)
    assert table(a * b) == {(0, 0): 0, (0, 1): 15, (0, 2): 0}


def test_fields_add():
    field = ME.TensorField(torch.tensor([[1.0], [3.0]]), torch.tensor([[0, 0.1], [0, 0.2]]))
    assert (field + field).F.tolist() == [[2], [6]]


def test_slice_after_pooling_reads_each_points_own_voxel():
    z = torch.arange(10.0)
    field = ME.TensorField(z[:, None], torch.stack([0 * z, 0 * z, 0 * z, z], 1))
    pooled = ME.MinkowskiAvgPooling(3, 2, dimension=3)(field.sparse())
    torch.testing.assert_close(pooled.slice(field).F[:, 0], torch.tensor([0.5, 2, 4, 6, 8]).repeat_interleave(2))


@pytest.mark.parametrize("query_dtype", [torch.float32, torch.float64])
def test_interpolation_gives_a_row_to_queries_that_touch_nothing(query_dtype):
    features = torch.ones(2, 3, requires_grad=True)
    x = ME.SparseTensor(features, torch.IntTensor([[0, 5, 5, 5], [0, -7, 2, 3]]))
    out = ME.MinkowskiInterpolation()(x, torch.zeros(32, 4, dtype=query_dtype))
    out.sum().backward()
    assert out.shape == (32, 3) and not out.any() and not features.grad.any()


def test_gradcheck_takes_a_function_instance():
    from MinkowskiEngine.utils.gradcheck import gradcheck

    x = sparse({(0, 0, 2): 1, (0, 0, 4): 2, (0, 2, 4): 3}, tensor_stride=2).double()
    query = torch.tensor([[0, 0.5, 2.5], [0, 1.5, 3.0], [1, 0.5, 2.5]], dtype=torch.float64)
    assert gradcheck(ME.MinkowskiInterpolationFunction(), (x.F, query, x.coordinate_map_key, x._manager))
    assert "SparseTensor" in str(x)


def test_interpolation_is_differentiable_in_the_query():
    query = torch.tensor([[0, 0.25]], requires_grad=True)
    ME.MinkowskiInterpolation()(sparse({(0, 0): 1, (0, 1): 5}), query).sum().backward()
    assert query.grad.tolist() == [[0, 4]]


def test_dense_takes_zero_for_the_origin():
    assert sparse({(0, 1): 7, (0, 2): 8}).dense(min_coordinate=0)[0].tolist() == [[[0, 7, 8]]]


def test_dense_returns_the_corner_that_it_used():
    dense, corner, _ = sparse({(0, 1): 7, (0, 2): 8}).dense()
    assert dense.tolist() == [[[0, 7, 8]]] and corner.tolist() == [[0]]


def test_dense_refuses_cells_outside_the_box():
    with pytest.raises(ValueError):
        sparse({(0, -1): 7, (0, 2): 8}).dense(torch.Size([1, 1, 4]), torch.IntTensor([0]))


def test_conversion_leaves_the_tensor_as_it_was():
    x = sparse({(0, 3): 7, (0, 5): 8})
    x.sparse()
    assert table(x) == {(0, 3): 7, (0, 5): 8}


# Copying and precision


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))], ids=["copy", "pickle"]
)
def test_models_and_tensors_can_be_copied(duplicate):
    cells = random_cells(40, 3)
    x = ME.SparseTensor(torch.randn(len(cells), 2), cells)
    net = torch.nn.Sequential(ME.MinkowskiConvolution(2, 2, 3, dimension=3), ME.MinkowskiMaxPooling(2, 2, dimension=3))
    assert table(duplicate(net)(duplicate(x))) == table(net(x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(dtype):
    conv = with_kernel(ME.MinkowskiConvolution(1, 1, 3, dimension=1), [1, 2, 4]).to(dtype)
    out = conv(ME.SparseTensor(torch.tensor([[1], [2]], dtype=dtype), torch.IntTensor([[0, 0], [0, 1]])))
    assert out.F.dtype == dtype and out.F.tolist() == [[10], [5]]
