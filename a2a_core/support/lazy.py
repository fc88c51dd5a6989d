"""What is made or loaded only at its first use: attributes, and the optional parts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any, Generic, TypeVar

T = TypeVar("T")
PACKAGE = __name__.rsplit(".", 2)[0]  # a vendored copy has another name


@contextmanager
def optional_import() -> Iterator[None]:
    """Around the import of a part that a copy may lack. Then the error names that part."""
    try:
        yield
    except ModuleNotFoundError as error:
        package, _, part = (error.name or "").partition(f"{PACKAGE}.")
        if package or not part:
            raise
        path = part.replace(".", "/")
        raise ImportError(f"This needs {path}, which this copy of {PACKAGE} lacks") from None


@cache
def has_part(name: str) -> bool:
    """Whether this copy has an optional folder."""
    spec = find_spec(f"{PACKAGE}.{name}")
    return bool(spec and spec.origin)  # only its __pycache__ may be left


class cached_property(Generic[T]):
    """That of `functools`, without the lock that 3.11 shares between instances.

    Threads that race for the first use all get the same value.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type) -> T:
        if instance is None:  # as `help` and `mock.create_autospec` ask
            return self  # type: ignore[return-value]
        value: T = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value
