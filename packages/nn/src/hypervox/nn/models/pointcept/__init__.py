"""Point Transformer V3 as Pointcept computes it (`PT-v3m1`), for its checkpoints."""
