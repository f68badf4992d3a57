"""`one_hot_chars`: its stock form and wrapper."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from .._args.arguments import as_dtype, as_static_depth
from .._args.cells import as_strings
from .._args.checks import refuse_onnx, require_countable, require_or_fail
from .._args.inputs import flat_values, with_flat_values
from .._runtime.constants import constant
from .._runtime.dispatch import Op, name_scope
from .._runtime.signature import Signature
from .._runtime.tf_private import skip_autograph
from .._stock.classes import count_to, flatten, join, take
from .._stock.strict import coordinates, first_bad_id
from .alphabet import Alphabet, as_alphabet, rows_of

_LONGEST = -1  # The op's `length` for "that of the longest string".
_require_or_fail = functools.partial(
    require_or_fail, for_xla="`strings` cannot be encoded: do that beforehand"
)


def is_filled(strings: tf.Tensor, length: int | None) -> tf.Tensor:
    """Whether each row of the result comes from a byte, rather than being padding."""
    lengths = tf.strings.length(strings)
    if length is None:
        places = count_to(tf.maximum(tf.reduce_max(lengths), constant(0, tf.int32)))
    else:
        places = count_to(constant(length, tf.int32))
    return places < tf.expand_dims(lengths, constant(-1, tf.int32))


def _fitting(strings: tf.Tensor | tf.RaggedTensor, length: int) -> tf.Tensor | tf.RaggedTensor:
    """`strings`, checked as the kernel checks them."""
    lengths = flatten(tf.strings.length(values := flat_values(strings)))
    first = first_bad_id(lengths, constant(min(length + 1, 2**31 - 1), tf.int32))

    def message() -> list[Any]:
        size = take(join(lengths, constant([0], tf.int32)), first)
        rule = f"`strings` must have at most {length} bytes each, the `length`, got"
        return [rule, size, "at position", coordinates(strings, first)]

    return with_flat_values(
        strings, _require_or_fail(tf.equal(first, tf.size(values, tf.int64)), message, values)
    )


def _stock(strings: tf.Tensor, table: tf.Tensor, length: int) -> tf.Tensor:
    known = None if length == _LONGEST else length
    require_countable(shape := strings.shape.concatenate([known, table.shape[1]]))
    if known is not None:
        strings = _fitting(strings, known)
    filled = is_filled(strings, known)
    width = tf.shape(filled)[-1]
    # The op refuses a width of 0, and pads with NUL, which may have a row of its own.
    padded = tf.io.decode_raw(strings, tf.uint8, fixed_length=tf.maximum(width, 1))[..., :width]
    rows = tf.where(filled, tf.cast(padded, tf.int32), constant(256, tf.int32))
    # A GPU cannot gather most integer types, and their tables hold only 0 and 1.
    known_rows = tf.cast(table, tf.bool) if table.dtype.is_integer else table
    blank = tf.zeros([1, table.shape[1]], known_rows.dtype)
    result = tf.cast(take(join(known_rows, blank), rows), table.dtype)
    result.set_shape(shape)
    return result


_CHARS = Op(Signature("TfOnehot>OneHotChars", "strings: string, table: T", "length: int"), _stock)


def _check_letters(
    strings: tf.Tensor | tf.RaggedTensor, alphabet: Alphabet
) -> tf.Tensor | tf.RaggedTensor:
    """Returns `strings`, provided that each byte is in the alphabet."""
    values = flat_values(strings)
    # 0 for a letter or padding, else one more than the byte.
    table = np.arange(1, 257, dtype=np.float16) * ~rows_of(alphabet, tf.bool).any(axis=1)
    strays = _CHARS((values, constant(table[:, None])), length=_LONGEST)[..., 0]
    first, count = first_bad_id(strays, constant(1, tf.int32)), tf.size(strays, tf.int64)

    def message() -> list[Any]:
        names = tf.constant(["", *(repr(bytes([byte]))[1:] for byte in range(256))])
        found = tf.reduce_sum(tf.cast(flatten(strays)[first : first + 1], tf.int32))
        place = coordinates(with_flat_values(strings, strays), first)
        codes = " or keys of `ambiguous`" * bool(alphabet.ambiguous)
        rule = f"`strings` must hold only letters of {alphabet.letters!r}{codes}, got"
        return [rule, take(names, found), "at position", place]

    return with_flat_values(strings, _require_or_fail(tf.equal(first, count), message, values))


def as_length(length: Any) -> int | None:
    return None if length is None else as_static_depth(length, "length")


@skip_autograph
def one_hot_chars(
    strings: Any,
    alphabet: str,
    *,
    length: int | None = None,
    ambiguous: Mapping[str, str] | None = None,
    case_sensitive: bool = False,
    dtype: Any = None,
    strict: bool = False,
    name: str | None = None,
) -> tf.Tensor | tf.RaggedTensor:
    """One-hot encodes each byte of each string, in one kernel.

    To encode whole strings as categories, use `layers.OneHotTable`.

    >>> tf_onehot.one_hot_chars(["gR", "C"], "ACGT", ambiguous={"R": "AG"}).numpy().tolist()
    [[[0.0, 0.0, 1.0, 0.0], [0.5, 0.0, 0.5, 0.0]],
     [[0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0]]]

    Args:
        strings: A tensor, ragged tensor, array, pandas column, list or one string. Text is
            read as UTF-8, and a missing value as the empty string.
        alphabet: Distinct ASCII characters, one for each class. Any other byte gives zeros.
        length: The number of rows for each string; a constant. Defaults to the longest's.
            Shorter strings are padded at the end with zeros, and a longer one raises
            `tf.errors.InvalidArgumentError`.
        ambiguous: Further characters, each of which shares a 1 evenly among some letters.
        case_sensitive: Whether "a" and "A" differ.
        dtype: The result's type. Defaults to float32.
        strict: Whether a byte outside the alphabet raises `tf.errors.InvalidArgumentError`.
        name: A name for the operation.

    Returns:
        A tensor of shape `[..., length, len(alphabet)]`, ragged if `strings` is.
    """
    refuse_onnx("Reading a string's bytes", "give the model each letter's id, for `OneHot`")
    with name_scope(name or "one_hot_chars") as scope:
        dtype = tf.float32 if dtype is None else as_dtype(dtype)
        letters = as_alphabet(alphabet, ambiguous, case_sensitive, dtype)
        length = as_length(length)
        strings = as_strings(strings, "strings")
        if length is not None and isinstance(strings, tf.RaggedTensor):
            strings = _fitting(strings, length)  # The op knows only flat positions.
        if strict:
            strings = _check_letters(strings, letters)
        inputs = flat_values(strings), constant(rows_of(letters, dtype))
        result = _CHARS(inputs, scope, length=_LONGEST if length is None else length)
        return with_flat_values(strings, result)
