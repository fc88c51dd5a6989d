"""What differs between PostgreSQL's drivers, and the wrappers and pools around them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

from ...errors import UnusableStore
from .rows import Rows, to_text

# A pooler such as PgBouncer loses psycopg's prepared statements.
_SETTINGS = {"autocommit": True, "prepare_threshold": None}


class DatabaseError(Exception):
    """Whatever a driver raised. `code` is the server's SQLSTATE, if it gave one."""

    def __init__(self, error: Exception) -> None:
        super().__init__(f"{type(error).__name__}: {error}")
        fields = error.args[0] if error.args and isinstance(error.args[0], dict) else {}
        # As psycopg, psycopg2 and pg8000 have it.
        codes = (getattr(error, "sqlstate", None), getattr(error, "pgcode", None), fields.get("C"))
        self.code: str = next(filter(None, codes), "")


class DriverSession:
    """A connection that commits each statement. One from a pool goes back as it came."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connection = connect()
        connect = getattr(connect, "func", connect)  # of a partial
        # SQLAlchemy's wrapper takes any attribute, and passes none on.
        self._driver = getattr(self._connection, "dbapi_connection", self._connection)
        # A connection from `getconn` is not given back by its own `close`.
        pools = (getattr(connect, "__self__", None), getattr(self._connection, "_pool", None))
        self._pool = next((pool for pool in pools if hasattr(pool, "putconn")), None)
        self.is_lent = self._pool is not None or self._driver is not self._connection
        names = getattr(getattr(connect, "__code__", None), "co_names", ())
        self._is_from_unknown_pool = "getconn" in names and not self.is_lent
        self._old_settings: dict[str, Any] = {}
        self._is_sound = False

    def begin(self) -> None:
        """Turn autocommit on. Raises `UnusableStore` if that has no effect."""
        if self._is_from_unknown_pool:
            raise UnusableStore(
                "The store could not give connections back to their pool. Pass the pool's own "
                "method, as in PostgresStore(pool.getconn)"
            )
        if not hasattr(self._connection, "cursor"):
            raise UnusableStore(
                f"The store's connect function gave a {type(self._connection).__name__}, not a "
                "DB-API connection. Of a pool, pass getconn or raw_connection"
            )
        self._connection.commit()  # whatever the factory has set up
        for name, value in _SETTINGS.items():
            with suppress(AttributeError):
                self._old_settings[name] = getattr(self._driver, name)
                setattr(self._driver, name, value)
        self.execute("SELECT set_config('a2a_core.open', 'yes', TRUE)")  # for this transaction
        if self.execute("SELECT current_setting('a2a_core.open', TRUE)") == [("yes",)]:
            raise UnusableStore(
                "The store's connections do not take `autocommit = True`. Have its connect "
                "function give the driver's own connection, or one that has autocommit on"
            )

    def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Rows:
        """Run a statement whose placeholders are question marks. Raises `DatabaseError`."""
        self._is_sound = False
        try:
            with closing(self._connection.cursor()) as cursor:
                if parameters:
                    cursor.execute(sql.replace("?", "%s"), parameters)
                else:
                    cursor.execute(sql)
                rows = cursor.fetchall() if cursor.description else ()
        except Exception as error:
            raise DatabaseError(error) from error
        self._is_sound = True
        return list(map(_plain_row, rows))

    def close(self) -> None:
        """Close it, or give it back. After an error it may be in a transaction, so it is ended."""
        with suppress(Exception):
            if self._is_sound:
                for name, value in self._old_settings.items():
                    setattr(self._driver, name, value)
            else:  # SQLAlchemy would not notice that its connection was closed
                getattr(self._connection, "invalidate", self._driver.close)()
        if self._pool is None:
            self._connection.close()
        else:
            self._pool.putconn(self._connection)


def _plain_row(row: Any) -> tuple[Any, ...]:
    """A row factory may give mappings, and a SQL_ASCII database gives its text as bytes."""
    values = row.values() if isinstance(row, Mapping) else row
    return tuple([to_text(value) if type(value) is bytes else value for value in values])
