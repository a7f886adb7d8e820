"""The pool shares its process: with limits on memory, with forked children and with the sanitizer."""

import ctypes
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from hypervox import coords

LINUX = sys.platform == "linux"
SANITIZED = LINUX and hasattr(ctypes.CDLL(None), "__asan_address_is_poisoned")
PRELUDE = """
import os, resource
import numpy as np
from hypervox import coords

def mib(key):
    return next(int(line.split()[1]) >> 10 for line in open("/proc/self/status") if line.startswith(key))

def filled(size, value=1):
    block = coords.allocate(size << 20)
    block[:] = value
    return block

def limit(more, kind="RLIMIT_AS", key="VmSize"):
    kind = getattr(resource, kind)
    resource.setrlimit(kind, ((mib(key) + more) << 20, resource.getrlimit(kind)[1]))
"""


def run_alone(script):
    if not LINUX:
        pytest.skip("the pool is for Linux")
    result = subprocess.run([sys.executable, "-c", PRELUDE + script], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr


def test_blocks_keep_their_bytes_while_threads_allocate_and_empty_the_cache():
    def churn(seed):
        random, blocks = np.random.default_rng(seed), {}
        for turn in range(150):
            slot = random.integers(8)
            if slot in blocks:
                block, value = blocks[slot]
                assert (block == value).all()
            blocks[slot] = coords.allocate(random.choice([100, 2**17, 300_000, 2**21 - 64, 5 * 2**20])), turn
            blocks[slot][0][:] = turn
            if turn % 7 == 0:
                coords.empty_cache()

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(churn, range(2)))


def test_idle_memory_goes_back_when_asked():
    run_alone("""
first, idle, last = filled(1, 7), filled(100), filled(1, 9)
del idle
before = mib("VmRSS")
coords.empty_cache()
assert before - mib("VmRSS") > 80
assert (filled(100) == 1).all() and (first == 7).all() and (last == 9).all()
""")


def test_a_child_inherits_what_is_in_use_and_nothing_idle():
    run_alone("""
kept, idle = filled(5, 7), filled(100)
del idle
before = mib("RssAnon")
if not os.fork():
    os._exit(not (before - mib("RssAnon") > 80 and (kept == 7).all() and (filled(100, 3) == 3).all()))
assert os.wait()[1] == 0
reused = filled(100, 5)  # These pages were idle at the last fork.
if not os.fork():
    os._exit(not (reused == 5).all())
assert os.wait()[1] == 0
""")


limited = pytest.mark.skipif(SANITIZED, reason="the sanitizer reserves terabytes of address space")


@limited
@pytest.mark.parametrize("kind", ['"RLIMIT_AS", "VmSize"', '"RLIMIT_DATA", "VmData"'])
def test_under_a_limit_others_can_use_what_was_freed(kind):
    run_alone(f"""
limit(1000, {kind})
small = []
for _ in range(3):
    blocks = [coords.allocate(100 << 20) for _ in range(8)]
    del blocks[:4]
    small.append(filled(1))
    del blocks
    np.empty(700 << 20, np.uint8)
""")


@limited
def test_a_small_job_fits_under_a_tight_limit():
    run_alone("limit(12); filled(2)")


@limited
def test_idle_memory_goes_back_when_allocation_fails():
    run_alone("""
pin = filled(1)  # It keeps a region of 512 MiB mapped.
limit(200)
coords.allocate(600 << 20)
try:
    coords.allocate(2000 << 20)
except MemoryError as error:
    assert "cannot allocate 2097152000 bytes" in str(error)
else:
    raise SystemExit("the limit was passed")
assert (pin == 1).all()
""")


@pytest.mark.skipif(not SANITIZED, reason="needs the address sanitizer")
@pytest.mark.parametrize("size", [100, 2**17, 300_001])
def test_the_sanitizer_guards_both_ends_and_freed_blocks(size):
    def poisoned(address):
        return ctypes.CDLL(None)["__asan_address_is_poisoned"](ctypes.c_void_p(address))

    block = coords.allocate(size)
    start = block.ctypes.data
    assert [poisoned(start + offset) for offset in (-1, 0, size - 1, size)] == [1, 0, 0, 1]
    del block
    assert poisoned(start)
