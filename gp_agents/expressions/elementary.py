"""sin, cos, exp, log, tanh and powers, for lanes and scalars.

The C library's versions take one number at a time, and their last bit depends on the machine.
These use only IEEE arithmetic in a fixed order, so every CPU gives the same bits. Each reduces its
argument to a range around zero, sums a Taylor series there, and undoes the reduction.
"""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from ...core.compiler.floats import fabs, from_bit_pattern, to_bit_pattern
from ...core.compiler.jit import helper, inlined
from ...core.compiler.lanes import cast, gather, to_lane_bitmask, where

_U = np.uint64
_ROUNDER = 1.5 * 2.0**52
"""Adding this rounds a small float to an integer, which is then in the lowest mantissa bits."""
_FRACTION, _SIGN, _LOW_HALF = _U(2**52 - 1), _U(2**63), _U(2**32 - 1)
_ROOT_HALF, _ONE = np.array([math.sqrt(0.5), 1.0]).view(np.uint64)
_LARGE_ANGLE = 1e6
_MAX_INTEGER_POWER = 15


def _compute_arctangent(inverse: int, sign: int = -1) -> Fraction:
    """atan(1 / inverse) to over 1,200 bits; with `sign=1`, atanh."""
    terms = (sign**n * (2**1280 // (inverse ** (2 * n + 1) * (2 * n + 1))) for n in range(400))
    return Fraction(sum(terms), 2**1280)


def _split_constant(value: Fraction) -> tuple[float, float, float]:
    """Floats that add up to the value. The first two are short, so that multiples are exact."""
    first = Fraction(round(value * 2**32), 2**32)
    second = Fraction(round((value - first) * 2**64), 2**64)
    return float(first), float(second), float(value - first - second)


def _make_turns_table(turn: Fraction) -> Any:
    """For each exponent, the fraction of a turn that a float's last bit is worth, in 128 bits."""
    turns = int(2**1200 / turn)
    rows = ((turns >> (1200 - 128 + 1075 - exponent)) % 2**128 for exponent in range(2048))
    return np.array([row >> shift & 2**32 - 1 for row in rows for shift in (96, 64, 32, 0)], "u4")


_PI = 16 * _compute_arctangent(5) - 4 * _compute_arctangent(239)  # Machin's formula
_HALF_PI, _LOG_2 = _split_constant(_PI / 2), _split_constant(2 * _compute_arctangent(3, sign=1))
_TURNS = _make_turns_table(2 * _PI)


def _compile_polynomial(coefficients: Iterable[float]) -> Any:
    """A compiled function of x. Even and odd powers are summed apart, which the CPU overlaps."""

    def format_horner(terms: list[float]) -> str:
        return " + square * (".join(map(repr, terms)) + ")" * (len(terms) - 1)

    numbers, scope = list(coefficients), {"__name__": __name__}
    even, odd = format_horner(numbers[::2]), format_horner(numbers[1::2])
    body = f"square = x * x; return {even} + x * ({odd})"
    exec(f"def polynomial(x): {body}", scope)
    return inlined(scope["polynomial"])  # type: ignore[type-var]


# Each series without its leading terms, which the callers add last for the sake of precision.
_exp_series = _compile_polynomial(1 / math.factorial(n) for n in range(2, 14))
_sin_series = _compile_polynomial((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 8))
_cos_series = _compile_polynomial((-1) ** n / math.factorial(2 * n) for n in range(1, 9))
_log_series = _compile_polynomial(2 / (2 * n + 1) for n in range(1, 11))


@inlined
def _round_to_integer(x: Any) -> Any:
    return x + _ROUNDER - _ROUNDER


@inlined
def _make_power_of_two(exponent: Any) -> Any:
    return from_bit_pattern(to_bit_pattern(exponent + (_ROUNDER + 1023)) << _U(52))


@inlined
def _split_exp(x: Any) -> Any:
    """Return an integer k and a small p such that exp(x) = 2**k * (1 + p)."""
    k = _round_to_integer(x * (1 / math.log(2)))
    remainder = x - k * _LOG_2[0] - k * (_LOG_2[1] + _LOG_2[2])
    return k, remainder + remainder * remainder * _exp_series(remainder)


@inlined
def exp(x: Any) -> Any:
    k, small = _split_exp(min(710.0, max(-746.0, x)))
    half = _round_to_integer(0.5 * k)  # 2**k itself may not fit in a float
    return where(x == x, (1.0 + small) * _make_power_of_two(half) * _make_power_of_two(k - half), x)


@inlined
def tanh(x: Any) -> Any:
    k, small = _split_exp(-2.0 * min(20.0, fabs(x)))
    expm1 = _make_power_of_two(k) * small + (_make_power_of_two(k) - 1.0)
    magnitude = fabs(expm1 / (expm1 + 2.0))
    return where(x == x, from_bit_pattern(to_bit_pattern(magnitude) | to_bit_pattern(x) & _SIGN), x)


@inlined
def log(x: Any) -> Any:
    """Of a positive x, as k * log(2) + log(1 + f), with 1 + f between sqrt(1/2) and sqrt(2)."""
    is_subnormal = x < 2.0**-1022
    bits = to_bit_pattern(where(is_subnormal, x * 2.0**54, x)) + (_ONE - _ROOT_HALF)
    k = (
        from_bit_pattern(bits >> _U(52) | to_bit_pattern(2.0**52))
        - (2.0**52 + 1023)
        - where(is_subnormal, 54.0, 0.0)
    )
    f = from_bit_pattern((bits & _FRACTION) + _ROOT_HALF) - 1.0
    s = f / (2.0 + f)
    small = f - s * (f - s * s * _log_series(s * s))
    return where(x < np.inf, k * _LOG_2[0] + (small + k * (_LOG_2[1] + _LOG_2[2])), x)


@inlined
def _get_turns_word(exponent: Any, word: int) -> Any:
    return cast(gather(_TURNS, cast(exponent * _U(4) + _U(word), np.int32)), np.uint64) & _LOW_HALF


@helper
def _reduce_large_angle(x: Any) -> Any:
    """Return `x` modulo 2 pi (Payne-Hanek): full turns drop out by integer overflow."""
    bits = to_bit_pattern(fabs(x))
    exponent, mantissa = bits >> _U(52), bits & _FRACTION | _U(2**52)
    high = _get_turns_word(exponent, 0) << _U(32) | _get_turns_word(exponent, 1)
    low = _get_turns_word(exponent, 2) << _U(32) | _get_turns_word(exponent, 3)
    carry = cast(mantissa, np.float64) * cast(low, np.float64) * 2.0**-64
    angle = (cast(cast(mantissa * high, np.int64), np.float64) + carry) * (math.tau * 2.0**-64)
    return where(x < 0.0, -angle, angle) + (x - x)  # which makes NaN of infinity


@inlined
def _compute_shifted_sine(x: Any, quarter_offset: Any) -> Any:
    """Return `sin(x + quarter_offset * pi / 2)`."""
    is_large = fabs(x) > _LARGE_ANGLE
    if to_lane_bitmask(is_large):
        x = where(is_large, _reduce_large_angle(x), x)
    rounded = x * (2 / math.pi) + _ROUNDER
    k, quarters = rounded - _ROUNDER, to_bit_pattern(rounded) + quarter_offset
    remainder = x - k * _HALF_PI[0] - k * _HALF_PI[1] - k * _HALF_PI[2]
    square = remainder * remainder
    sine, cosine = (
        remainder + remainder * square * _sin_series(square),
        1.0 + square * _cos_series(square),
    )
    chosen = where(quarters & _U(1) == _U(0), sine, cosine)
    return from_bit_pattern(to_bit_pattern(chosen) ^ quarters << _U(62) & _SIGN)


@inlined
def sin(x: Any) -> Any:
    return _compute_shifted_sine(x, _U(0))


@inlined
def cos(x: Any) -> Any:
    return _compute_shifted_sine(x, _U(1))


@helper
def power(base: Any, exponent: Any) -> Any:
    """`abs(base) ** exponent`, with the base's sign if the exponent is odd. Small integer powers
    are products. Zero to a negative power is 1, like a division by zero."""
    magnitude = fabs(exponent)
    is_integer = magnitude == _round_to_integer(magnitude)
    bits, square, product = (
        to_bit_pattern(magnitude + _ROUNDER),
        fabs(base),
        where(is_integer, 1.0, 1.0),
    )
    for bit in (_U(1), _U(2), _U(4), _U(8)):
        product, square = where(bits & bit == _U(0), product, product * square), square * square
    if to_lane_bitmask(exponent < 0.0):
        product = where(exponent < 0.0, 1.0 / product, product)
    is_product = is_integer & (magnitude <= float(_MAX_INTEGER_POWER))
    if to_lane_bitmask(~is_product):
        product = where(is_product, product, exp(exponent * log(fabs(base))))
    product = where(is_integer & (bits & _U(1) == _U(1)) & (base < 0.0), -product, product)
    return where(base == 0.0, where(exponent > 0.0, 0.0, 1.0), product)
