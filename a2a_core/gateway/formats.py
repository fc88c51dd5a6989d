"""How figures are written."""

import re


def milliseconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds * 1000)


def money(amount: float) -> float:
    """Without the noise of binary fractions. A short call can cost under a millionth of a dollar."""
    return round(amount, 12)


def dollars(amount: float) -> str:
    return "$" + re.sub(r"(\.\d\d\d*?)0*$", r"\1", f"{amount:.9f}")
