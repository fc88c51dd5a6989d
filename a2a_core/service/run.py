"""One turn of a task: a call of its skill, under a lease."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import threading
from functools import partial
from math import inf
from time import monotonic
from typing import Any

from ..checkpoints.steps import StepsUnderWay
from ..errors import InvalidParams, RateLimited, Rejected, SkillError, Unavailable
from ..model import COMPLETED, WORKING, Message, Status, TaskState
from ..model.events import Event, SavedState, Step, Turn, estimate_size
from ..model.identity import Origin
from ..model.limits import Limits
from ..model.requests import rate_limited
from ..model.snapshots import Checkpoint, Record, first_turn, last_turn
from ..skills.context import Caller, Context
from ..skills.invoke import Around, SkillCall
from ..skills.outputs import Outputs
from ..skills.registry import Skill
from ..support import jsontext
from ..support.background import Background, GreenThreads
from ..support.lazy import cached_property
from ..support.logs import log_failure
from ..support.waiting import ON_THREAD, Loop, Signal, Waits, complete
from ..tasks.edits import failure
from ..tasks.feeds import Feed
from ..tasks.journal import Journal
from ..tasks.leases import Lease, has_lapsed
from .conversation import Conversations

UNEXPECTED = "The skill failed unexpectedly; the server's log has the cause"
_JUST_NOW = 0.01


class Run:
    """It turns what the skill hands over into output, and stops the skill when the lease is lost.

    A run is made before its turn is committed, takes its lease after, and has then three endings:
    `_end` with the skill's own outcome, `_fail` from outside, and `stop` with no last event.

    Its lock orders the output. It is held alone: the journal is called only after it is released.
    """

    # The executor sets these when it admits the run.
    background: Background
    conversations: Conversations
    host_loop: Loop | None
    resources: Any = None
    leaves_at = inf  # from then on it is handed over between steps, since the agent is closing
    _confirmed_at: float  # when the store last showed that the task is this run's
    _outputs: Outputs  # from the start of the skill on

    def __init__(
        self,
        journal: Journal,
        feed: Feed,
        lease: Lease,
        earlier: Checkpoint,
        skill: Skill,
        turn: Turn,
        caller: Caller,
        variables: contextvars.Context,
    ) -> None:
        """`earlier` covers the turns before `turn`. The skill runs with `variables`."""
        self.journal = journal
        self.feed = feed
        self.lease = lease
        self.skill = skill
        self.variables = variables
        self.other_tasks: list[Message] | None = None  # of the conversation, if read ahead
        self.checked_arguments: dict[str, Any] | None = None  # if this process has just read them
        self.question: Status | None = None  # it goes out when the skill has cleaned up
        self.ended = False  # its last event is in the output, or its lease is lost
        self.returned = False
        self.canceled = False
        self.is_first_turn = earlier.length == 0
        self._earlier = earlier
        self._turn = turn
        self._caller = caller
        self._call: SkillCall | None = None
        self._lock = threading.Lock()

    # For the executor

    def take_lease(self) -> bool:
        """Once the turn is committed, take the lease. False means that the skill must not run."""
        self.lease.size += self.feed.head.size
        self.lease.active_at = self.journal.clock()
        self.lease.holder = self
        self._confirmed_at = monotonic()
        if not self.feed.hold(self.lease):  # the turn was refused, or the task is canceled already
            self.lease.lose()
        elif self.ended and self.lease.output:  # the agent closed meanwhile, and failed the run
            self._commit()
        elif self.ended:  # or left it to another worker
            self.give_up(is_hand_over=True)
        return not self.ended

    async def main(self, around: Around | None) -> None:
        """Call the skill, and end the turn with its outcome."""
        ctx = Context(self._turn, self._caller)
        ctx._begin(self, self.feed.head, self.journal.lasting, resumed=not self.is_first_turn)
        self._outputs = Outputs(self._earlier)
        self._call = SkillCall(self.skill, ctx, self)
        try:
            if not self.ended:
                await self._call.run(around)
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
            last = self._failure(error)
        finally:
            self._call = None
            self.returned = True
        self._end(last)

    @cached_property
    def cancellation(self) -> Signal:
        """Notified when `canceled` is set."""
        return Signal()

    def loop(self) -> Loop:
        """Where the skill's async work runs."""
        return self.host_loop or self.background.loop()

    @property
    def can_be_handed_over(self) -> bool:
        """Whether another worker could run the turn again."""
        return self.skill.restartable and self.journal.shared

    def interrupt(self, is_hand_over: bool = False) -> None:
        """Leave the task to another worker if that is safe, or fail it.

        Only a planned hand-over does not count towards `Limits.restarts`.
        """
        if not self.can_be_handed_over:
            self._fail(failure("shutdown", "The agent shut down before this task finished"))
        elif self.stop():
            self.give_up(is_hand_over)

    def give_up(self, is_hand_over: bool) -> None:
        """After `stop`, let another worker have the task."""
        edit = partial(self.journal.edits.give_up, self.lease, is_hand_over)
        self.journal.submit(self.feed.head, edit, persists=True)

    # For the skill's context

    def emit(self, value: object, last: bool = False) -> None:
        """Take a value from the skill. The `last` shares its commit with the end of the turn."""
        with self._lock:
            if self.ended or self.question:
                return
            event = self._outputs.event(value, last)
            if event is None:
                return
            if type(event) is Status and event.state is not WORKING:
                self.question = event
                return
            fits = self._add(event)
        if not fits:
            self._fail(self._too_large())
        elif not last:
            self._commit()

    def arguments(self) -> dict[str, Any]:
        """A typed skill's arguments. In every run they are those of the task's first message."""
        contract = self.skill.contract
        if contract is None:
            return {}
        checked = self.checked_arguments
        self.checked_arguments = None  # the call adds the context, which would make a cycle
        if checked is not None:
            return checked
        return contract.arguments.read(first_turn(self.feed.log), self.journal.limits)

    def history(self) -> list[Message]:
        """The task's messages, up to this turn's."""
        return self.feed.record(self.lease.start).task().history

    def saved_state(self) -> str:
        """`ctx.state` as the last turn left it."""
        return self._earlier.saved_state

    def conversation(self) -> list[Message]:
        """The caller's earlier turns in this context."""
        record = self.feed.record(self.lease.start)
        while True:
            try:
                return self.conversations.before(record, self.other_tasks)
            except Unavailable:  # as its output does, the skill waits for the store to come back
                if complete(ON_THREAD.until(self.cancellation, lambda: self.canceled, 0.2)):
                    raise

    @cached_property
    def steps_under_way(self) -> StepsUnderWay:
        """The steps that have begun and not ended."""
        return StepsUnderWay()

    def saved_steps(self) -> dict[str, Step]:
        """The steps that earlier runs have finished, by name."""
        earlier = self.feed.log[: self.lease.start]
        return {event.name: event for event in earlier if type(event) is Step}

    async def before_step(self, waits: Waits, name: str) -> None:
        """Count the step as under way. Raise `CancelledError` unless the task is this run's."""
        self.steps_under_way.begin(name)
        if monotonic() >= self.leaves_at and self.can_be_handed_over:
            self.steps_under_way.end(name)
            await self._hand_over_between_steps(waits)
        # The poll may be behind, as after a freeze, and a step acts on the world.
        is_sure = monotonic() - self._confirmed_at < _JUST_NOW and self._holds_lease()
        while self.journal.shared and not (is_sure or self.ended):
            is_sure = await self.journal.catch_up(waits, self.feed) and self._holds_lease()
            if not is_sure:
                await waits.until(self.cancellation, lambda: self.canceled, 0.2)
        if self.ended:
            raise self._stopped()

    async def _hand_over_between_steps(self, waits: Waits) -> None:
        """Let the steps that run side by side finish first, or they would run again."""
        steps = self.steps_under_way
        self.cancellation.add(steps.ended.notify)
        await waits.until(steps.ended, lambda: steps.is_empty() or self.canceled)
        self.interrupt(is_hand_over=True)

    def _holds_lease(self) -> bool:
        """A lapsed lease may be another's at any moment, unless it is renewed."""
        feed = self.feed
        return feed.lease is self.lease and not has_lapsed(feed.head, self.journal.clock())

    async def save_step(self, waits: Waits, step: Step) -> None:
        """Commit a step and wait for that, or raise `CancelledError`."""
        with self._lock:
            is_added = not self.ended and self._add(step)
            length = self.lease.start + len(self.lease.output)
        if not is_added:
            self._fail(self._too_large())
            raise self._stopped()
        feed = self.feed
        self.cancellation.add(feed.grew.notify)
        self._commit()
        await waits.until(feed.grew, lambda: len(feed.log) >= length or self.canceled)
        if feed.log[length - 1 : length] != [step]:
            raise self._stopped()
        self._confirmed_at = monotonic()

    def _stopped(self) -> asyncio.CancelledError:
        self.canceled = True  # the thread that ended the run may not have set it yet
        return asyncio.CancelledError()

    def _commit(self) -> None:
        self.journal.flush(self.feed, self.lease)

    # Ending

    def _last_status(self, ctx: Context) -> Status:
        if self.question is None:
            return Status(COMPLETED)
        if ctx.task_id is None:
            raise TypeError("a skill with task=False cannot ask a question")
        state = jsontext.dumps_exact(dict(ctx.state))
        with self._lock:
            if self.ended or state == self.saved_state() or self._add(SavedState(state)):
                return self.question
        return self._too_large()

    def _failure(self, error: BaseException) -> Status:
        if self._caller.origin is Origin.PROCESS and isinstance(error, Exception):
            self._caller.failure = error
        errors = _leaves(error)
        for_caller = list(filter(_is_for_caller, errors))
        if len(for_caller) < len(errors):
            log_failure(error, "Skill %r failed on task %s", self.skill.id, self.feed.head.id)
        if not for_caller:
            return failure(type(error).__name__, UNEXPECTED)
        error = for_caller[0]
        if isinstance(error, RateLimited):
            return rate_limited(error)
        state = TaskState.REJECTED if isinstance(error, Rejected) else TaskState.FAILED
        last = failure(type(error).__name__, str(error) or f"The task was {state}", state)
        if isinstance(error, InvalidParams):
            last.error_code = InvalidParams.code
        return last

    def _too_large(self) -> Status:
        limit = self.journal.limits.output
        return failure("output", f"The task's output passed {limit} bytes (Limits.output)")

    def _add(self, event: Event) -> bool:
        size = estimate_size(event)
        if self.lease.size + size > self.journal.limits.output:
            return False
        self.lease.add(event, size)
        return True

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

    def _fail(self, last: Status) -> None:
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


def _leaves(error: BaseException) -> list[BaseException]:
    """A `TaskGroup` wraps what its tasks raise."""
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [error]


def _is_for_caller(error: BaseException) -> bool:
    if isinstance(error, InvalidParams | RateLimited):
        return not error.remote
    return isinstance(error, SkillError | GreenThreads)


def stored_arguments(skill: Skill, feed: Feed, limits: Limits) -> dict[str, Any] | None:
    """A task's arguments, read ahead of a later run.

    Raises:
        Unavailable: They do not fit. In a rolling deploy, another worker may have the new skill.
    """
    if skill.contract is None:
        return None
    try:
        return skill.contract.arguments.read(first_turn(feed.log), limits)
    except InvalidParams as error:
        problem = f"This worker's {skill.id} cannot take the arguments of task {feed.head.id}"
        raise Unavailable(f"{problem}. {error}", task_id=feed.head.id) from None
    except Exception:  # from the skill's own types: its run will fail of that
        return None


def run_of_stored_turn(
    journal: Journal, record: Record, skill: Skill, variables: contextvars.Context
) -> Run:
    """A run for the last turn of a task, whose caller is not here. One more event will begin it.

    Raises:
        Unavailable: The skill cannot take the task's arguments.
    """
    head = record.head
    feed = journal.follow(record)
    place = last_turn(record.log)
    turn = record.log[place]
    assert type(turn) is Turn
    caller = Caller.local(turn.origin, head.owner)
    lease = Lease(head.seq + 1, shared=True)
    run = Run(journal, feed, lease, feed.checkpoint_at(place), skill, turn, caller, variables)
    run.checked_arguments = stored_arguments(skill, feed, journal.limits)
    return run
