"""`//` and `%` with numpy's results, to the last bit. ONNX's own division rounds towards zero."""

from ....onnx_utils.builder import Value


def emit_divmod(x: Value, y: Value, is_safe_divisor: bool) -> tuple[Value, Value]:
    """`is_safe_divisor` says that `y` is a positive constant."""
    return (_emit_float_divmod if x.dtype.kind == "f" else _emit_integer_divmod)(x, y, is_safe_divisor)


def _emit_integer_divmod(x: Value, y: Value, is_safe_divisor: bool) -> tuple[Value, Value]:
    """Dividing by 0, or the lowest integer by -1, would crash the runtime. numpy gives 0 for the first."""
    graph = x.graph
    if is_safe_divisor:
        truncated, remainder = x / y, graph.emit("Mod", x, y)
        return truncated - (~remainder.equal(x - truncated * y)).cast(x.dtype), remainder
    is_unsafe = graph.emit("Or", y.equal(0), y.equal(-1))
    quotient, remainder = _emit_integer_divmod(x, graph.where(is_unsafe, 1, y), True)
    return graph.where(is_unsafe, x * y, quotient), remainder


def _emit_float_divmod(x: Value, y: Value, is_safe_divisor: bool) -> tuple[Value, Value]:
    """`fmod` is exact, so `(x - fmod(x, y)) / y` is nearly a whole number. `floor(x / y)` can be off by 1."""
    graph = x.graph
    truncated = graph.emit("Mod", x, y, fmod=1)
    has_wrong_sign = graph.emit("Less", truncated if is_safe_divisor else truncated * y.emit("Sign"), 0)
    quotient = (x - truncated) / y - has_wrong_sign.cast(x.dtype)
    below = quotient.emit("Floor")
    quotient = below + (quotient - below).exceeds(0.5).cast(x.dtype)
    remainder = graph.where(has_wrong_sign, truncated + y, truncated)
    if is_safe_divisor:
        return quotient, remainder.emit("Abs")
    return graph.where(y.equal(0), x / y, quotient), remainder.emit("Abs") * y.emit("Sign")
