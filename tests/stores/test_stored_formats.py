"""Every later release must open what 0.1 and 0.2 have stored."""

import shutil
from dataclasses import dataclass
from datetime import date

import pytest

from a2a_core import Agent, Context, SQLiteStore

from ..stored_formats import VERSION_1, check_version_1_is_whole
from ..wire import Clock, eventually

VERSION_2_TASKS = ("19d530c9-19fa-462b-ae50-7bae94642e5f", "f8154fe6-a0db-41a4-a189-c03befa99469")


@pytest.fixture
def version_1(tmp_path):
    return SQLiteStore(shutil.copy(VERSION_1, tmp_path))


def test_a_version_1_database_opens_whole(serve, version_1):
    check_version_1_is_whole(serve, version_1)


@dataclass
class Quote:
    day: date
    price: int


def test_the_tasks_that_0_2_left_with_steps_go_on(tmp_path):
    """data/tasks-v2.db has this skill's first turn twice: once it asked, and once its worker died."""
    clock = Clock()
    agent = Agent("Shop", store=SQLiteStore(shutil.copy(VERSION_1.with_name("tasks-v2.db"), tmp_path)), clock=clock)

    def has_run(*arguments) -> Quote:
        raise AssertionError

    @agent.skill(restartable=True)
    def buy(ctx: Context, item: str, count: int = 1):
        quote = ctx.step("quote", has_run, item)
        yield f"{ctx.step('hold', has_run, quote).day:%d %B}. "
        yield ctx.ask("name", "Who?")

    for _ in range(2):  # the lease, and the last chance
        clock.now += 20
        agent.tasks.sweep()
    asked, died = VERSION_2_TASKS
    assert agent.send("yes", task_id=asked).output == "Held. \n02 January. "
    assert agent.send("Ada", task_id=asked).text == "Held. \n02 January. Ada"
    eventually(lambda: agent.tasks.get(died).state == "input-required")
    assert agent.send("Bo", task_id=died).text == "02 January. Bo"
    agent.close()
