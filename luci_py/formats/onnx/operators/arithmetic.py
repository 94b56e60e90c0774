"""Elementwise arithmetic, comparisons and casts."""

from __future__ import annotations

import functools
import math

from luci_py.errors import UnsupportedError
from luci_py.formats.onnx.axiswise import reduced
from luci_py.formats.onnx.elementwise import apply, cast, clip, div, mul, sub
from luci_py.formats.onnx.emitter import OnnxArray
from luci_py.formats.onnx.node import OnnxNode, translates
from luci_py.formats.onnx.weights import type_name

_UNARY = {
    "Ceil": "CEIL",
    "Cos": "COS",
    "Exp": "EXP",
    "Floor": "FLOOR",
    "Log": "LOG",
    "Neg": "NEG",
    "Not": "LOGICAL_NOT",
    "Round": "ROUND",
    "Sin": "SIN",
    "Sqrt": "SQRT",
}
_BINARY = {
    "Add": "ADD",
    "And": "LOGICAL_AND",
    "Div": "DIV",
    "Greater": "GREATER",
    "GreaterOrEqual": "GREATER_EQUAL",
    "Less": "LESS",
    "LessOrEqual": "LESS_EQUAL",
    "Or": "LOGICAL_OR",
    "Sub": "SUB",
    "Xor": "NOT_EQUAL",
}
_VARIADIC = {"Max": "MAXIMUM", "Min": "MINIMUM", "Sum": "ADD", "Mean": "ADD"}


@translates(*_UNARY)
def _unary(node: OnnxNode) -> OnnxArray:
    return apply(_UNARY[node.kind], node.input())


def _pair(node: OnnxNode) -> tuple[OnnxArray, OnnxArray]:
    if "axis" in node.attributes:
        node.unsupported("the broadcasting of opsets before 7")
    return node.input(0), node.input(1)


@translates(*_BINARY)
def _binary(node: OnnxNode) -> OnnxArray:
    return apply(_BINARY[node.kind], *_pair(node))


@translates("Equal")
def _equal(node: OnnxNode) -> OnnxArray:
    a, b = _pair(node)
    if a.kind == "REDUCE_MAX" and a.inputs and b.number == -math.inf:
        # Attention finds wholly masked rows in this way, but REDUCE_MAX is never minus infinity.
        axes = [axis for axis, length in enumerate(a.shape) if length == 1]
        return reduced("REDUCE_ALL", apply("EQUAL", *a.inputs, b.number), axes).with_rank(b.rank)
    return apply("EQUAL", a, b)


@translates(*_VARIADIC)
def _variadic(node: OnnxNode) -> OnnxArray:
    result = functools.reduce(functools.partial(apply, _VARIADIC[node.kind]), node.inputs())
    return mul(result, 1 / len(node.items)) if node.kind == "Mean" else result


@translates("Mul")
def _product(node: OnnxNode) -> OnnxArray:
    a, b = _pair(node)
    product = _gelu([a, b]) or _hard_swish(a, b) or _hard_swish(b, a) or mul(a, b)
    # A factor that was taken for a number may have had more axes than the other.
    return product.with_rank(max(a.rank, b.rank))


def _hard_swish(x: OnnxArray, gate: OnnxArray) -> OnnxArray | None:
    """Before opset 14, it is a product with a HardSigmoid."""
    is_own_gate = gate.kind == "HARD_SWISH_GATE" and gate.inputs == (x,)
    return apply("HARD_SWISH", x) if is_own_gate else None


def _with_number(x: OnnxArray, kind: str) -> tuple[OnnxArray, float] | None:
    """The two inputs, if `x` comes from that operator and one of them is a number."""
    for other, constant in (x.inputs, x.inputs[::-1]) if x.kind == kind and x.inputs else ():
        if constant.number is not None and other.shape == x.shape:
            return other, constant.number
    return None


def _gelu(factors: list[OnnxArray]) -> OnnxArray | None:
    """Before opset 20, GELU is x * (1 + erf(x / sqrt(2))) / 2, with its factors in any order."""
    parts = [_with_number(factor, "MUL") or (factor, 1.0) for factor in factors]
    for (x, _), (other, _) in (parts, parts[::-1]):
        term, one = _with_number(other, "ADD") or (other, 0)
        if one == 1 and term.kind == "ERF" and term.inputs:
            inner = term.inputs[0]
            source, scale = _with_number(inner, "MUL") or (None, 0.0)
            if inner.kind == "DIV" and inner.inputs and (divisor := inner.inputs[1].number):
                source, scale = inner.inputs[0], 1 / divisor
            if source is x and math.isclose(scale, math.sqrt(0.5), rel_tol=1e-6):
                return mul(apply("GELU", x), 2 * parts[0][1] * parts[1][1])
    for first, second in (factors, factors[::-1]):
        if (scaled := _with_number(first, "MUL")) and scaled[0].kind == "GELU" and second.number:
            return mul(scaled[0], scaled[1] * second.number)
    return None


@translates("Abs")
def _abs(node: OnnxNode) -> OnnxArray:
    x = node.input()
    return apply("ABS", x) if x.dtype == "float32" else _magnitude(x)


def _magnitude(x: OnnxArray) -> OnnxArray:
    """The absolute value in any type. Negating an unsigned number would wrap it around."""
    return x if x.dtype.startswith("uint") else apply("MAXIMUM", x, sub(0, x))


def _whole_power(x: OnnxArray, exponent: int) -> OnnxArray:
    """By repeated squaring, which is exact for integers where float32 is not."""
    if exponent == 1:
        return x
    even = _whole_power(mul(x, x), exponent // 2)
    return mul(even, x) if exponent % 2 else even


def _power_by_bits(x: OnnxArray, exponent: OnnxArray) -> OnnxArray:
    """Multiplies the repeated squares of `x` that the bits of the exponent select."""
    bits = 5 if x.dtype == "int32" else 6
    is_odd = apply("EQUAL", apply("FLOOR_MOD", exponent, 2), 1)
    # A negative power rounds to 0 unless x is 1 or -1. For those, and for a power too high for
    # any other x but 0, only the parity matters.
    is_negative = apply("LESS", exponent, 0)
    is_large = apply("LOGICAL_OR", apply("GREATER", x, 1), apply("LESS", x, -1))
    x = apply("SELECT_V2", apply("LOGICAL_AND", is_negative, is_large), 0, x)
    rest = cast(
        apply("SELECT_V2", is_negative, 2, apply("MINIMUM", exponent, 2**bits - 1)), "int32"
    )
    result = apply("SELECT_V2", is_odd, x, 1)
    for _ in range(1, bits):
        x, rest = mul(x, x), div(rest, 2)
        is_set = apply("EQUAL", apply("FLOOR_MOD", rest, 2), 1)
        result = mul(result, apply("SELECT_V2", is_set, x, 1))
    return result


def _integer_power(x: OnnxArray, exponent: OnnxArray) -> OnnxArray:
    if 1 <= (number := exponent.number or 0) < 64 and number % 1 == 0:
        return _whole_power(x, int(number)).with_rank(exponent.rank)
    data = exponent.data
    if data is None and exponent.dtype in ("int32", "int64"):
        return _power_by_bits(x, exponent)
    if data is not None and ((data % 1 == 0) & (abs(data.astype(float)) < 2**63)).all():
        return _power_by_bits(x, cast(exponent, "int64"))
    if data is None and exponent.dtype == "float32":
        # The bound is even, as every larger float is.
        whole = cast(apply("MAXIMUM", apply("MINIMUM", exponent, 2**30), -(2**30)), "int32")
        rounded = cast(apply("POW", cast(x, "float32"), exponent), x.dtype)
        is_whole = apply("EQUAL", apply("FLOOR", exponent), exponent)
        return apply("SELECT_V2", is_whole, _power_by_bits(x, whole), rounded)
    if x.data is None or data is None:
        raise UnsupportedError(
            f"a power of {x.dtype} with a {exponent.dtype} exponent would not be exact; cast the "
            "base to float, or the exponent to int32"
        )
    return cast(apply("POW", cast(x, "float64"), cast(exponent, "float64")), x.dtype)


@translates("Pow", notes="a constant exponent of a varying integer must be whole")
def _power(node: OnnxNode) -> OnnxArray:
    x, exponent = _pair(node)
    if "int" in x.dtype:
        return _integer_power(x, exponent)
    special = {2.0: "SQUARE", 0.5: "SQRT", -0.5: "RSQRT"}.get(exponent.number or 0)
    if special and x.dtype == "float32":
        return apply(special, x).with_rank(exponent.rank)
    dtype = "float32" if x.data is None or exponent.data is None else "float64"
    return cast(apply("POW", cast(x, dtype), cast(exponent, dtype)), x.dtype)


@translates("Reciprocal")
def _reciprocal(node: OnnxNode) -> OnnxArray:
    x = node.input()
    return apply("RSQRT", *x.inputs) if x.kind == "SQRT" and x.inputs else div(1, x)


@translates("Mod")
def _remainder(node: OnnxNode) -> OnnxArray:
    a, b = _pair(node)
    if not node.get("fmod", 0):
        return apply("FLOOR_MOD", a, b)
    if a.dtype.startswith("int"):
        # The least integer has no positive counterpart, so both operands are made negative.
        dividend, divisor = (apply("MINIMUM", x, sub(0, x)) for x in (a, b))
        # LiteRT dies on the least integer modulo -1, and any remainder of that divisor is 0.
        dividend = mul(dividend, cast(apply("LESS", divisor, -1), a.dtype))
        return mul(apply("FLOOR_MOD", dividend, divisor), sub(0, _sign_of(a)))
    return mul(apply("FLOOR_MOD", _magnitude(a), _magnitude(b)), _sign_of(a))


def _sign_of(x: OnnxArray) -> OnnxArray:
    return sub(*(cast(apply(kind, x, 0), x.dtype) for kind in ("GREATER", "LESS")))


@translates("Sign")
def _sign(node: OnnxNode) -> OnnxArray:
    return _sign_of(node.input())


@translates("IsInf")
def _is_infinite(node: OnnxNode) -> OnnxArray:
    x = node.input()
    sides = (("detect_positive", math.inf), ("detect_negative", -math.inf))
    # Nothing equals a NaN.
    tests = (apply("EQUAL", x, value if node.get(name, 1) else math.nan) for name, value in sides)
    return apply("LOGICAL_OR", *tests)


@translates("IsNaN")
def _is_nan(node: OnnxNode) -> OnnxArray:
    return apply("NOT_EQUAL", node.input(), node.input())


@translates("Where")
def _where(node: OnnxNode) -> OnnxArray:
    condition, a, b = node.inputs()
    if condition.number is not None and a.shape == b.shape:
        return (a if condition.number else b).with_rank(condition.rank)
    return apply("SELECT_V2", condition, a, b)


@translates("Clip")
def _clip(node: OnnxNode) -> OnnxArray:
    low = node.optional(1) or node.get("min", -math.inf)
    return clip(node.input(), low, node.optional(2) or node.get("max", math.inf))


@translates("Cast", "CastLike", notes="float16 and float64 in constants only")
def _cast(node: OnnxNode) -> OnnxArray:
    dtype = type_name(node.get("to")) if node.kind == "Cast" else node.input(1).dtype
    return cast(node.input(), dtype)
