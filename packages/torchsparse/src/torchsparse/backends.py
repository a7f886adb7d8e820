"""Settings that tune the original's kernels. Programs may read and set them; they change nothing here."""

__all__ = ["allow_fp16", "allow_tf32", "benchmark", "device_capability", "hash_rsv_ratio", "init"]

allow_fp16 = True
allow_tf32 = False
benchmark = False
device_capability = 0
hash_rsv_ratio = 2


def init() -> None:
    """Does nothing. The original asks the GPU for these settings."""
