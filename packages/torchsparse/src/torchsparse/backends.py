"""Settings that tune the original's kernels. Programs may read and set them; they change nothing here."""

__all__ = ["allow_fp16", "allow_tf32", "benchmark", "hash_rsv_ratio"]

allow_fp16 = True
allow_tf32 = False
benchmark = False
hash_rsv_ratio = 2
