"""Prints calopipe/series.h, the polynomials of calopipe/math.h. Needs mpmath.

Usage: python3 kernels/derive_series.py | clang-format > kernels/calopipe/series.h
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

mp: Any = import_module("mpmath")
mp.mp.dps = 60

HEAD = """/* Polynomials for math.h, highest power first. kernels/derive_series.py writes this file.
 * Each interpolates its function at the Chebyshev nodes of the range. */
#ifndef CALOPIPE_SERIES_H
#define CALOPIPE_SERIES_H
"""


def emit(name: str, meaning: str, function: Callable[[Any], Any], span: tuple[float, float], terms: int) -> None:
    """Prints one macro of coefficients; floats if the name ends in _F."""
    values = mp.chebyfit(function, span, terms)
    texts = [f"{float(v):.9e}f" if name.endswith("_F") else repr(float(v)) for v in values]
    print(f"/* {meaning}, for t from {span[0]} to {span[1]} */")
    print(f"#define CP_SERIES_{name} {', '.join(texts)}\n")


def exp_rest(t: Any) -> Any:
    return mp.hyp1f1(1, 3, t) / 2


def log_rest(t: Any) -> Any:
    return 2 * mp.hyp2f1(1, 1.5, 2.5, t) / 3


def odd_rest(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda t: (function(mp.sqrt(t)) / mp.sqrt(t) - 1) / t


def scaled_erfc(t: Any) -> Any:
    x = 3 * (1 + t) / (1 - t)
    return (x + 0.5) * mp.exp(x * x) * mp.erfc(x)


def erfinv_ratio(w: Any) -> Any:
    x = mp.sqrt(1 - mp.exp(-w))
    return mp.erfinv(x) / x


def main() -> None:
    print(HEAD)
    emit("EXP", "(exp(t) - 1 - t) / t^2", exp_rest, (-0.347, 0.347), 10)
    emit("EXP_F", "the same", exp_rest, (-0.347, 0.347), 5)
    emit("LOG", "2 (atanh(s) / s - 1) / t with t = s^2", log_rest, (0, 0.0295), 7)
    emit("LOG_F", "the same", log_rest, (0, 0.0295), 3)
    emit("SINH", "(sinh(x) / x - 1) / t with t = x^2", odd_rest(mp.sinh), (0, 1), 7)
    emit("SIN", "(sin(x) / x - 1) / t with t = x^2", odd_rest(mp.sin), (0, 0.617), 6)
    emit("COS", "(cos(x) - 1) / t with t = x^2", lambda t: (mp.cos(mp.sqrt(t)) - 1) / t, (0, 0.617), 7)
    emit("ATAN", "(atan(x) / x - 1) / t with t = x^2", odd_rest(mp.atan), (0, 0.25), 13)
    emit("ERF", "erf(x) / x - 1 with t = x^2", lambda t: mp.erf(mp.sqrt(t)) / mp.sqrt(t) - 1, (0, 0.25), 9)
    emit("ERFC", "(x + 1/2) exp(x^2) erfc(x) with t = (x - 3) / (x + 3)", scaled_erfc, (-0.72, 0.81), 22)
    emit("ERFINV", "erfinv(x) / x with t = -log(1 - x^2) - 2", lambda t: erfinv_ratio(t + 2), (-2, 2), 20)
    tail = "erfinv(x) / x with t = sqrt(-log(1 - x^2))"
    emit("ERFINV_TAIL", f"{tail} - 2.75", lambda t: erfinv_ratio((t + 2.75) ** 2), (-0.75, 0.75), 23)
    emit("ERFINV_FAR", f"{tail} - 4.75", lambda t: erfinv_ratio((t + 4.75) ** 2), (-1.25, 1.26), 22)
    print("#endif")


if __name__ == "__main__":
    main()
