"""Logging in which a caller's text cannot forge a line or drive a terminal."""

import logging
import re
import traceback

logger = logging.getLogger("a2a_core")

_CONTROLS = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str) -> str:
    """`text` with its control characters written as escapes. Tabs and line feeds stay."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def log_failure(error: BaseException, message: str, *args: object) -> None:
    """Log `error` with its traceback, which may quote a caller."""
    if logger.isEnabledFor(logging.ERROR):
        details = (type(error), error, error.__traceback__)
        record = logger.makeRecord(logger.name, logging.ERROR, __file__, 0, message, args, details)
        lines = printable("".join(traceback.format_exception(error))).splitlines()
        record.exc_text = "\n".join("  " + line for line in lines)
        logger.handle(record)
