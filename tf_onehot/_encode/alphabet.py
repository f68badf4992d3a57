"""What each byte means to `one_hot_chars`."""

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf


class Alphabet(NamedTuple):
    letters: str
    ambiguous: tuple[tuple[str, str], ...]  # A code, and the letters that share its 1.
    case_sensitive: bool

    def fold(self, text: str) -> str:
        return text if self.case_sensitive else text.upper()


def _as_ascii(value: Any, name: str) -> str:
    if not isinstance(value, str | bytes):
        raise TypeError(f"`{name}` must be written as a string, such as 'ACGT', got {value!r}")
    if not value or not value.isascii():
        raise ValueError(f"`{name}` must have one or more ASCII characters, got {value!r}")
    return value.decode() if isinstance(value, bytes) else str(value)


def as_alphabet(letters: Any, ambiguous: Any, case_sensitive: Any, dtype: tf.DType) -> Alphabet:
    if not isinstance(ambiguous, Mapping | None):
        raise TypeError(f"`ambiguous` must be a dict such as {{'R': 'AG'}}, got {ambiguous!r}")
    if ambiguous and not dtype.is_floating:
        raise TypeError(f"`dtype` must be a float type to use `ambiguous`, got {dtype.name}")
    pairs = tuple(
        (_as_ascii(code, "ambiguous"), _as_ascii(shared, "ambiguous"))
        for code, shared in (ambiguous or {}).items()
    )
    alphabet = Alphabet(_as_ascii(letters, "alphabet"), pairs, bool(case_sensitive))

    taken = set(known := alphabet.fold(alphabet.letters))
    if len(taken) < len(known):
        by_case = len(set(alphabet.letters)) == len(known)
        hint = ": to tell the cases apart, pass `case_sensitive=True`" * by_case
        raise ValueError(f"`alphabet` must have distinct characters, got {letters!r}{hint}")
    for code, shared in pairs:
        if len(code) > 1 or alphabet.fold(code) in taken:
            raise ValueError(
                "`ambiguous` must have keys that are distinct characters outside the alphabet "
                f"{alphabet.letters!r}, got {code!r}"
            )
        if len(set(alphabet.fold(shared)) & set(known)) < len(shared):
            raise ValueError(
                f"`ambiguous` must map {code!r} to distinct letters of the alphabet "
                f"{alphabet.letters!r}, got {shared!r}"
            )
        taken.add(alphabet.fold(code))
    return alphabet


@functools.lru_cache(maxsize=64)
def rows_of(alphabet: Alphabet, dtype: tf.DType) -> np.ndarray:
    """The row that each of the 256 bytes gives."""
    rows, known = np.zeros((256, len(alphabet.letters))), alphabet.fold(alphabet.letters)
    for code, shared in (*zip(known, known, strict=True), *alphabet.ambiguous):
        for form in {code} if alphabet.case_sensitive else {code.lower(), code.upper()}:
            rows[ord(form), list(map(known.index, alphabet.fold(shared)))] = 1 / len(shared)
    return rows.astype(dtype.as_numpy_dtype)
