"""The bounds of an agent."""

from dataclasses import dataclass, fields

MIB = 1024 * 1024
MAX_ID = 512  # characters


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The bounds of an agent. Sizes are in bytes and times in seconds.

    Some bounds are fixed. A request may have 10,000 parts, and an id 512 characters. An integer
    may have 4,300 digits, which is Python's own limit. In one request, the numbers of 100 digits
    or more may have 100,000 digits in all.

    Args:
        body: The size of a request.
        depth: The levels of nested JSON.
        values: The JSON values in a request, at any depth, counted before it is parsed. An array
            or object counts as two, and a number with a three-digit exponent as five.
        batch: The requests in a JSON-RPC batch.
        rate: The messages that each principal may send to this process in a minute, or None.
        transfer_bytes: The size of all the large bodies that are arriving, and again of all the
            large replies that are not read yet. It never refuses one of up to 128 KiB, or the only
            large one. If it refuses the reply to a send, the error names the task, so that the
            caller can get it later. A skill that makes no task is refused before it runs.
        transfer_time: How long a body may take to arrive. Under ASGI, also how long the caller may
            take to read each 128 KiB of a reply.
        running: The skills that run at once in this process. A call gets the same 503 if no thread
            can be started.
        streams: The streams that are open at once in this process.
        unfinished: The unfinished tasks of each principal.
        output: The size of a task: its messages, its output, its checkpoints' results, and about
            120 bytes for each chunk. A page of tasks or a batch's reply ends early at this size.
        stored_tasks: The tasks in a `MemoryStore`.
        stored_bytes: The size of all the tasks in a `MemoryStore`.
        conversation: The messages in `ctx.conversation`.
        webhooks: The push configs of a task.
        ttl: How long a running task may be silent.
        input_ttl: How long a task waits for the caller's answer.
        queue_ttl: How long a turn may wait in its queue.
        heartbeat: How long a stream or a JSON-RPC send is silent before it gets a comment or white
            space.
        lease: From a worker's last sign of life to the recovery of its tasks.
        restarts: How often in a row a restartable skill starts again after its worker died.

    Raises:
        ValueError: A value is not a positive, finite number, or a size or count is not whole.
    """

    body: int = 10 * MIB
    depth: int = 100
    values: int = 250_000
    batch: int = 100
    rate: int | None = None
    transfer_bytes: int = 128 * MIB
    transfer_time: float = 60
    running: int = 1000
    streams: int = 10_000
    unfinished: int = 10_000
    output: int = 64 * MIB
    stored_tasks: int = 100_000
    stored_bytes: int = 512 * MIB
    conversation: int = 50
    webhooks: int = 10
    ttl: float = 300
    input_ttl: float = 24 * 3600
    queue_ttl: float = 24 * 3600
    heartbeat: float = 3  # official clients give up after 5 s of silence
    lease: float = 15
    restarts: int = 2

    def __post_init__(self) -> None:
        for field in fields(self):
            name = field.name
            value = getattr(self, name)
            if name == "rate" and value is None:
                continue
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if not is_number or not 0 < value < 1e15:
                raise ValueError(f"Limits.{name} must be a positive, finite number, not {value!r}")
            if field.type is not float:
                if value != int(value):
                    raise ValueError(f"Limits.{name} must be a whole number, not {value!r}")
                object.__setattr__(self, name, int(value))  # 1e6 is a float


def reserve(owner: str | None, held: int) -> int:
    """How much of a limit must stay free while `owner` holds so much of it.

    The more a caller holds, the more they must leave. One alone gets five sixths of the limit, and
    the next five sixths of the rest. Without authentication there is nobody to leave it for.
    """
    return 0 if owner is None else held // 5
