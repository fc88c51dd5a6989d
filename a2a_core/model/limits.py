"""The bounds of an agent."""

from dataclasses import dataclass

MIB = 1024 * 1024


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Sizes are in bytes and times in seconds."""

    body: int = 10 * MIB
    depth: int = 100  # of nested JSON
    batch: int = 100
    running: int = 1000  # skills at once, in this process
    streams: int = 10_000  # open at once, in this process
    unfinished: int = 10_000  # tasks per principal
    output: int = 64 * MIB  # per task, its messages included
    stored_tasks: int = 100_000  # in a MemoryStore
    stored_bytes: int = 512 * MIB  # in a MemoryStore
    conversation: int = 50  # messages in ctx.conversation
    webhooks: int = 10  # push configs per task
    ttl: float = 300  # of silence from a running task
    input_ttl: float = 24 * 3600  # of waiting for the caller's answer
    heartbeat: float = 3  # official clients give up after 5 s of silence
    lease: float = 15  # from a worker's last sign of life to the recovery of its tasks
    restarts: int = 2  # of a restartable skill, per turn

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e15:
                raise ValueError(f"Limits.{name} must be a positive, finite number, not {value!r}")
