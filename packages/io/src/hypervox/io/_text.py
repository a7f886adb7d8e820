"""Bytes to text. Every reader of other programs' text goes through here."""

import charset_normalizer

# Latin-1 takes any bytes, so there is always an answer.
_ENCODINGS = ["ascii", "utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]


def decode(data: bytes) -> str:
    """UTF-8, UTF-16 or UTF-32 with a byte order mark, or else Windows-1252. No line starts with such a mark."""
    # With a sample of one byte, the first encoding that fits wins. The library's own judgement of what reads well
    # would take the UTF-8 of a short name such as "±2" for Windows-1252.
    matches = charset_normalizer.from_bytes(
        data, steps=1, chunk_size=1, threshold=float("inf"), cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    # Files that were joined, such as a header and its rows, each bring a mark of their own.
    return str(matches.best()).removeprefix("\ufeff").replace("\n\ufeff", "\n").replace("\r\ufeff", "\r")
