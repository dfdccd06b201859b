"""Corrupt files reproducibly."""

import random


def flip_bit(path, seed):
    """Invert one bit of a file, chosen by `seed`."""
    content, rng = bytearray(path.read_bytes()), random.Random(seed)
    content[rng.randrange(len(content))] ^= 1 << rng.randrange(8)
    path.write_bytes(content)
