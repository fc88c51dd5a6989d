"""One turn of a task: a call of its skill, under a lease."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import inf
from time import monotonic
from typing import TYPE_CHECKING, Any

from ..errors import Unavailable
from ..model import COMPLETED, WORKING, Message, Status
from ..model.caller import Caller
from ..model.events import Event, SavedState, Turn, estimate_size, failure
from ..model.identity import Origin
from ..model.snapshots import Recap, first_turn
from ..skills.context import Context, current_try
from ..skills.invoke import Around, SkillCall, failure_status
from ..skills.outputs import Output, Outputs, as_event
from ..skills.registry import Skill
from ..support import jsontext
from ..support.background import Background
from ..support.lazy import cached_property, optional_import
from ..support.waiting import ON_THREAD, Loop, Signal, complete
from ..tasks.edits import TURN_EVENTS
from ..tasks.feeds import Feed
from ..tasks.journal import Journal
from ..tasks.leases import Lease

if TYPE_CHECKING:
    from ..checkpoints.reaching import Checkpoints
    from ..replay.matching import Replay
    from .conversation import Conversations


@dataclass(slots=True)
class Job:
    """What a run is to do, and for whom."""

    skill: Skill
    turn: Turn
    caller: Caller
    arguments: dict[str, Any] | None  # a typed skill's, if this process has read them already


@dataclass(slots=True)
class Surroundings:
    """What a process lends to a run."""

    background: Background
    conversations: Conversations
    around: Around | None
    loop: Loop | None  # for async work. Without it, the background's
    resources: Any


class Run:
    """It turns what the skill hands over into output, and stops the skill when the lease is lost.

    A run is made before its turn is committed, takes its lease after, and has then three endings:
    `_end` with the skill's own outcome, `fail` from outside, and `stop` with no last event.

    Its lock orders the output. It is held alone: the journal is called only after it is released.
    """

    def __init__(
        self,
        journal: Journal,
        feed: Feed,
        lease: Lease,
        earlier: Recap,
        job: Job,
        surroundings: Surroundings,
    ) -> None:
        """`earlier` covers the turns before the one that it runs, which an answer replays."""
        self.journal = journal
        self.feed = feed
        self.lease = lease
        self.skill = job.skill
        self.surroundings = surroundings
        self.resources = surroundings.resources
        variables = job.caller.variables
        self.variables = contextvars.copy_context() if variables is None else variables.copy()
        self.is_first_turn = earlier.length == 0
        self.can_be_handed_over = job.skill.restartable and journal.shared
        self.leaves_at = inf  # from then on it is handed over between steps, as the agent closes
        self.other_tasks: list[Message] | None = None  # of the conversation, if read ahead
        self.checkpoints: Checkpoints | None = None  # from the skill's first on
        self.turn_at = earlier.length  # the place in the log of the turn that it runs
        self.heard = earlier.length + 1  # how much of the log the skill has been told of
        self.question: Status | None = None  # it goes out when the skill has cleaned up
        self.ended = False  # its last event is in the output, or its lease is lost
        self.returned = False
        self.canceled = False
        self.began_at = -inf
        self._earlier = earlier
        self._job = job
        self._outputs = Outputs(earlier)
        self._replay: Replay | None = None  # while an earlier run's output stands
        self._call: SkillCall | None = None
        self._lock = threading.Lock()

    # For the executor

    def take_lease(self) -> bool:
        """Once the turn is committed, take the lease. False means that the skill must not run."""
        self.lease.size += self.feed.head.size
        self.lease.active_at = self.journal.clock()
        self.lease.holder = self
        self.began_at = monotonic()
        if not self.feed.hold(self.lease):  # the turn was refused, or the task is canceled already
            self.lease.lose()
        elif self.ended and self.lease.output:  # the agent closed meanwhile, and failed the run
            self._commit()
        elif self.ended:  # or left it to another worker
            self.journal.give_up(self.feed, self.lease, is_hand_over=True)
        return not self.ended

    async def main(self) -> None:
        """Call the skill, and end the turn with its outcome."""
        caller = self._job.caller
        task_id = self.feed.head.id
        ctx = Context(self._turn(), caller)
        shown_id = None if self.feed.taskless else task_id
        ctx._begin(self, self.feed.head.skill, shown_id, resumed=not self.is_first_turn)
        self._call = SkillCall(self.skill, ctx, self)
        current_try.set(None)  # the caller may be a step of another task
        try:
            if self.lease.start > self.turn_at + TURN_EVENTS:
                with optional_import():
                    from ..replay.matching import Replay
                self._replay = Replay(self.feed.log[self.turn_at : self.lease.start])
            if not self.ended:
                await self._call.run(self.surroundings.around)
            last = self._last_status(ctx)
        except (asyncio.CancelledError, concurrent.futures.CancelledError):
            task = asyncio.current_task() if self.skill.is_async else None
            if task and task.cancelling():  # unless we canceled it, its loop is shutting down
                self.interrupt()
            last = failure("interrupted", "The skill was interrupted before it finished")
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if self.ended and isinstance(error, GeneratorExit):  # a closed loop has dropped it
                return
            if caller.origin is Origin.PROCESS and isinstance(error, Exception):
                caller.failure = error
            last = failure_status(error, self.skill, task_id)
        finally:
            self._call = None
            self.returned = True
        self._end(last)
        if self.checkpoints:
            self.checkpoints.changed.notify()
            if not self.checkpoints.busy:  # or the cycle would keep the feed, which is polled
                self.checkpoints = None

    def _turn(self) -> Turn:
        latest = self._job.turn
        if not (latest.answers or latest.withheld):
            return latest
        leading = self.feed.log[self.turn_at]
        assert type(leading) is Turn
        messages = [leading.withheld] if leading.withheld else leading.messages
        return replace(leading, messages=messages, trace=latest.trace)

    @cached_property
    def cancellation(self) -> Signal:
        """Notified when `canceled` is set."""
        return Signal()

    def loop(self) -> Loop:
        """Where the skill's async work runs."""
        return self.surroundings.loop or self.surroundings.background.loop()

    def interrupt(self, is_hand_over: bool = False) -> None:
        """Leave the task to another worker if that is safe, or fail it.

        Only a planned hand-over does not count towards `Limits.restarts`.
        """
        if not self.can_be_handed_over:
            self.fail(failure("shutdown", "The agent shut down before this task finished"))
        elif self.stop():
            self.journal.give_up(self.feed, self.lease, is_hand_over)

    # For the skill's context

    def emit(self, value: object, last: bool = False) -> None:
        """Take a value from the skill. The `last` shares its commit with the end of the turn."""
        checkpoints = self.checkpoints
        step = checkpoints and checkpoints.emitting()
        if self.ended or (self.question and not step):
            return
        event = as_event(value, last)
        if event and (not step or step.record(event)):
            self.add_output(event, last)

    def add_output(self, event: Output, last: bool = False) -> None:
        """Take over an event from `as_event`."""
        with self._lock:
            if self.ended:
                return
            if type(event) is Status and event.state is not WORKING:
                self.question = self.question or event
                return
            event = self._outputs.place(event)
            fits = (
                self._add_unless_stored(self._replay, event) if self._replay else self._add(event)
            )
        if not fits:
            self.fail(self._too_large())
        elif not last:
            self._commit()

    def arguments(self) -> dict[str, Any]:
        """A typed skill's arguments. In every run they are those of the task's first message."""
        reader = self.skill.input
        if reader is None:
            return {}
        checked = self._job.arguments
        self._job.arguments = None  # the call adds the context, which would make a cycle
        if checked is not None:
            return checked
        return reader.read(first_turn(self.feed.log), self.journal.limits)

    def history(self) -> list[Message]:
        """The task's messages, up to the last that the skill has been told of."""
        return self.feed.record(self.heard).view().history

    def saved_state(self) -> str:
        """`ctx.state` as the last turn left it."""
        return self._earlier.saved_state

    def conversation(self) -> list[Message]:
        """The caller's earlier turns in this context."""
        record = self.feed.record(self.turn_at + 1)
        while True:
            try:
                return self.surroundings.conversations.before(record, self)
            except Unavailable:  # as its output does, the skill waits for the store to come back
                if complete(ON_THREAD.until(self.cancellation, lambda: self.canceled, 0.2)):
                    raise

    def open_checkpoints(self) -> Checkpoints:
        """The run's checkpoints."""
        with optional_import():
            from ..checkpoints.reaching import Checkpoints
        with self._lock:
            self.checkpoints = self.checkpoints or Checkpoints(self)
            return self.checkpoints

    # For its checkpoints

    def is_own_branch(self) -> bool:
        """Whether the skill itself is running here, and not a task or thread that it spawned."""
        return bool(self._call and self._call.is_own_branch())

    def end_answer(self) -> None:
        """Put further bare values in a new artifact."""
        with self._lock:
            self._outputs.end_answer()

    def save(self, events: Sequence[Event]) -> int | None:
        """Begin to commit events that no caller sees. Gives the last number, or None at the end."""
        with self._lock:
            is_added = not self.ended and all(map(self._add, events))
            number = self.lease.start + len(self.lease.output)
        if not is_added:
            self.fail(self._too_large())
            return None
        self._commit()
        return number

    def _commit(self) -> None:
        self.journal.flush(self.feed, self.lease)

    # Ending

    def _last_status(self, ctx: Context) -> Status:
        if self.question and self.question.wait:  # the next run goes on with this one's output
            return self.question
        with self._lock:
            replay = None if self.ended else self._replay
            if replay and replay.has_leftovers and not self._rewrite(replay):
                return self._too_large()
        if self.question is None:
            return Status(COMPLETED)
        if ctx.task_id is None:
            raise TypeError("a skill with task=False cannot ask a question")
        state = jsontext.dumps_exact(dict(ctx.state))
        with self._lock:
            if self.ended or state == self.saved_state() or self._add(SavedState(state)):
                return self.question
        return self._too_large()

    def _too_large(self) -> Status:
        limit = self.journal.limits.output
        return failure("output", f"The task's output passed {limit} bytes (Limits.output)")

    def _add(self, event: Event) -> bool:
        size = estimate_size(event)
        if self.lease.size + size > self.journal.limits.output:
            return False
        self.lease.add(event, size)
        return True

    def _add_unless_stored(self, replay: Replay, event: Event) -> bool:
        self.lease.active_at = self.journal.clock()  # a sign of life, even if nothing is written
        news = replay.news(event)
        return self._rewrite(replay) if news is None else all(map(self._add, news))

    def _rewrite(self, replay: Replay) -> bool:
        self._replay = None
        void, *output = replay.rewrite()
        self.lease.add(void, -replay.freed)
        return all(map(self._add, output))

    def _end(self, last: Status) -> bool:
        """Commit the turn's last event. False means that the run had ended already."""
        with self._lock:
            if self.ended:
                return False
            if last.message is None:
                self.lease.add(last, 0)
            elif not self._add(last):
                self.lease.add(self._too_large(), 0)
            self.ended = True
        self.lease.holder = None
        self._commit()
        return True

    def fail(self, last: Status) -> None:
        """End the turn while the skill still runs."""
        if self._end(last):
            self._cancel_skill()

    def stop(self) -> bool:
        """End with no last event, as the task is no longer this run's. False if it had ended."""
        with self._lock:
            if self.ended:
                return False
            self.ended = True
        self._cancel_skill()
        return True

    def _cancel_skill(self) -> None:
        # In this order, a coroutine that sees the flag and cleans up is not interrupted there.
        if call := self._call:
            call.cancel()
        self.canceled = True
        self.cancellation.notify()
