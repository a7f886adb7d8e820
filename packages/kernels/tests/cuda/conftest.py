"""A test that takes `device` runs on a GPU if there is one, and otherwise, marked `triton`, in Triton's interpreter."""

import importlib.util
import math
import os
import sys
import warnings

import numpy as np
import pytest
import torch

from hypervox import kernels

GUARD_BYTES, POISON = 256, 0x7F


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        places = [pytest.param("cpu", id="interpreter", marks=pytest.mark.triton), "cuda"]
        metafunc.parametrize("device", places, indirect=True)


@pytest.fixture(scope="session")
def interpreter():
    if torch.cuda.is_available():
        pytest.skip("a process has one Triton, and here it drives the GPU")
    if importlib.util.find_spec("triton") is None:
        pytest.skip("needs triton")
    # Triton reads the flag as it is imported, which torch's compiler may have done already.
    for name in [name for name in sys.modules if name.split(".")[0] == "triton" and "._C" not in name]:
        del sys.modules[name]
    os.environ["TRITON_INTERPRET"] = "1"
    importlib.import_module("tools.gpu.interpreter").remember_types()
    return importlib.import_module("triton.runtime.interpreter")


def assert_aligned(arguments):
    """A direct launch takes this for granted."""
    for name, value in arguments.items():
        assert name.startswith("state_") or not name.endswith("_ptr") or not value.data_ptr() % 16, name


class Sanitizer:
    """Fails a launch that leaves its tensors, writes an address twice, or reads one that it writes."""

    def __init__(self, interpreter, monkeypatch):
        builder, executor = interpreter.InterpreterBuilder, interpreter.GridExecutor
        load, store, launch = builder.create_masked_load, builder.create_masked_store, executor.__call__

        def checked_load(this, pointers, mask, *rest):
            self.record(self.reads, this.grid_idx, pointers, mask)
            return load(this, pointers, mask, *rest)

        def checked_store(this, pointers, value, mask, *rest):
            self.record(self.writes, this.grid_idx, pointers, mask)
            return store(this, pointers, value, mask, *rest)

        def checked_launch(this, *arguments, **options):
            self.patched.clear()
            self.tensors = [t for t in arguments if isinstance(t, torch.Tensor) and t.numel()]
            named = dict(zip(this.arg_names, arguments, strict=False))
            self.updated = [named[name] for name in ("state_mean_ptr", "state_variance_ptr") if name in named]
            assert_aligned(named)
            self.reads, self.writes = [], []
            with np.errstate(all="ignore"), warnings.catch_warnings():
                warnings.simplefilter("ignore", DeprecationWarning)  # Of the interpreter's own use of NumPy.
                launch(this, *arguments, **options)
            self.check(this.fn.__name__)

        def patch_once(function):
            # The interpreter rebinds the whole language at every nested call, which is slow.
            if function not in self.patched:
                self.patched[function] = patch(function)
            return self.patched[function]

        self.patched, patch = {}, interpreter._patch_lang
        monkeypatch.setattr(interpreter, "_patch_lang", patch_once)
        monkeypatch.setattr(builder, "create_masked_load", checked_load)
        monkeypatch.setattr(builder, "create_masked_store", checked_store)
        monkeypatch.setattr(executor, "__call__", checked_launch)

    def record(self, accesses, program, pointers, mask):
        addresses = pointers.data[np.broadcast_to(mask.data, pointers.data.shape).astype(bool)].astype(np.int64)
        stray = np.ones(len(addresses), bool)
        for tensor in self.tensors:
            last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
            stray &= (addresses < tensor.data_ptr()) | (addresses > tensor.data_ptr() + last * tensor.itemsize)
        assert not stray.any(), f"program {program} leaves its tensors"
        accesses.append(addresses)

    def check(self, name):
        written = np.sort(np.concatenate([*self.writes, np.zeros(0, np.int64)]))
        # Nothing orders the threads of one program either, so the rule is the same within a program.
        assert (written[1:] != written[:-1]).all(), f"{name} writes an address twice"
        if len(written) and self.reads:
            read = np.concatenate(self.reads)
            for tensor in self.updated:  # The thread that reads one of a norm's statistics is the one that writes it.
                read = read[(read < tensor.data_ptr()) | (read >= tensor.data_ptr() + tensor.nbytes)]
            assert not (written[np.searchsorted(written, read) % len(written)] == read).any(), (
                f"{name} reads what it writes"
            )


@pytest.fixture
def guarded_memory(monkeypatch):
    """Fills what the launchers allocate with NaN or huge integers, between guard values that must survive."""
    buffers, new_empty = [], torch.Tensor.new_empty

    def allocate(like, shape, *rest, **options):
        if not sys._getframe(1).f_globals["__name__"].startswith("hypervox.kernels.cuda") or type(like) not in plain:
            return new_empty(like, shape, *rest, **options)
        shape, dtype = (shape, *rest) if isinstance(shape, int) else shape, options.get("dtype", like.dtype)
        size = math.prod(shape) * dtype.itemsize
        buffer = torch.full((size + 2 * GUARD_BYTES,), POISON, dtype=torch.uint8, device=like.device)
        buffers.append(buffer)
        tensor = new_empty(like, 0, dtype=dtype).set_(buffer.untyped_storage(), GUARD_BYTES // dtype.itemsize, shape)
        return tensor.fill_(math.nan) if dtype.is_floating_point else tensor

    plain = (torch.Tensor, torch.nn.Parameter)
    monkeypatch.setattr(torch.Tensor, "new_empty", allocate)
    yield
    for buffer in buffers:
        assert (buffer[:GUARD_BYTES] == POISON).all() and (buffer[-GUARD_BYTES:] == POISON).all()


@pytest.fixture
def gpu():
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return torch.device("cuda", torch.cuda.current_device())


@pytest.fixture
def device(request, monkeypatch):
    """The device on which the Triton kernels run."""
    torch.manual_seed(0)
    if request.param == "cuda":
        place = request.getfixturevalue("gpu")
    else:
        place = torch.device("cpu")
        Sanitizer(request.getfixturevalue("interpreter"), monkeypatch)
    with kernels.use_backend("triton"):
        yield place


@pytest.fixture
def random_cells():
    """Draws shuffled int32 coordinates of two samples round the origin, with repeats unless `distinct`."""

    def draw(rows, dimension=3, span=7, distinct=True, seed=0):
        rng = np.random.default_rng(seed)
        cells = np.column_stack([rng.integers(2, size=rows), rng.integers(span, size=(rows, dimension)) - span // 2])
        return torch.from_numpy(rng.permutation(np.unique(cells, axis=0)) if distinct else cells).int()

    return draw


@pytest.fixture
def matmul_precision():
    """Sets torch's float32 precision for one test."""
    before = torch.get_float32_matmul_precision()
    yield torch.set_float32_matmul_precision
    torch.set_float32_matmul_precision(before)
