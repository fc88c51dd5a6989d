"""How figures are written."""

import re


def milliseconds(seconds: float | None) -> int | None:
    """Seconds as whole milliseconds."""
    return None if seconds is None else round(seconds * 1000)


def money(amount: float) -> float:
    """Without the noise of binary fractions. A call can cost under a millionth of a dollar."""
    return round(amount, 12)


def dollars(amount: float) -> str:
    """An amount as text, with two to nine decimals."""
    return "$" + re.sub(r"(\.\d\d\d*?)0*$", r"\1", f"{amount:.9f}")
