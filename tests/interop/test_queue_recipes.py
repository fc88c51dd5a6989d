"""The recipes in docs/queue-recipes.md, as they stand there, with the default limits."""

import json
import re
import subprocess
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from ..envs import QUEUES, ROOT, program, python_with
from ..processes import free_port, listening, running
from ..wire import NOW, eventually, state_of, text_of, v1
from .lambda_service import FunctionURL, lambda_function
from .manual import page, write_recipes

PAGE = "queue-recipes.md"


class Site:
    """A folder with the recipes, a database, and the processes that run there. They all write to one log."""

    def __init__(self, folder, database, stack):
        write_recipes(PAGE, folder)
        self.folder, self.database, self.stack = folder, database, stack
        self.env = {"PYTHONPATH": str(ROOT), "HOME": str(folder), "DATABASE_URL": database}
        self.output = stack.enter_context((folder / "log").open("a"))

    def start(self, *command, how=running, port=None, **env):
        options = {"cwd": self.folder, "env": self.env | env, "stdout": self.output, "stderr": self.output}
        return self.stack.enter_context(how(*command, **options, **({"port": port} if port else {})))

    def python(self, command, **options):
        return self.start(python_with(*QUEUES), "-m", *command.split(), **options)

    def web(self, module):
        return self.python(f"uvicorn {module}:agent.asgi --port {{port}} --no-access-log", how=listening)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def pages(self, topic):
        """How often each page was written."""
        return Counter(re.findall(rf"Wrote page (\d+) on {topic}", self.log))

    def wait_for_pages(self, topic, count):
        eventually(lambda: len(self.pages(topic)) >= count, 60)


@pytest.fixture
def site(tmp_path, postgres):
    with ExitStack() as stack:
        site = Site(tmp_path, postgres.new_database(), stack)
        yield site
    print(site.log)


def order(topic, pages, configuration=None):
    return v1(configuration=configuration, parts=[{"data": {"topic": topic, "pages": pages}}])


def whole(pages):
    return "".join(f"Page {page}. " for page in range(pages))


def finished(web, task_id):
    def outcome():
        time.sleep(0.2)
        task = web.task(task_id)
        return state_of(task) not in ("submitted", "working") and task

    return text_of(eventually(outcome, 90))


def deploy_crash_and_failed_delivery(site, web, start_worker):
    """Gives the ids of two tasks. The agent must have handed the first over three times, and the second twice."""
    old = start_worker()
    assert text_of(web.send(order("tea", 3))) == whole(3)

    job = web.send(order("coffee", 60, NOW))["id"]
    site.wait_for_pages("coffee", 1)
    old.terminate()
    assert old.wait(30) == 0
    written = len(site.pages("coffee"))
    new = start_worker()
    site.wait_for_pages("coffee", written + 3)
    assert set(site.pages("coffee").values()) == {1}
    new.kill()
    new.wait(30)  # or it could still take the next message with it

    cut_off = start_worker(DATABASE_URL=f"{site.database}_missing")
    refused = web.send(order("milk", 3, NOW))["id"]
    eventually(lambda: "errors.Unavailable: The task store" in site.log, 30)
    time.sleep(2)  # a retry of the queue's own would come now
    cut_off.kill()
    cut_off.wait(30)

    start_worker()
    assert (finished(web, job), finished(web, refused)) == (whole(60), whole(3))
    assert site.pages("coffee").total() <= 61  # the kill may have come before a commit
    return job, refused


@pytest.fixture
def start_redis(site):
    port = free_port()
    site.env["REDIS_URL"] = f"redis://127.0.0.1:{port}"
    command = (program("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "")
    return lambda: site.start(*command, how=listening, port=port)


def test_celery(site, start_redis):
    start_redis()
    command = re.search(r"^celery -A .*", page(PAGE), re.MULTILINE)[0] + " --loglevel debug"
    ids = deploy_crash_and_failed_delivery(site, site.web("on_celery"), lambda **env: site.python(command, **env))
    assert [len(re.findall(rf"TaskPool: Apply .*{task_id}", site.log)) for task_id in ids] == [3, 2]


def test_celery_with_a_broker_that_is_down_and_children_that_exit_after_each_task(site, start_redis):
    web = site.web("on_celery")
    ids = [web.send(order(topic, 2, NOW))["id"] for topic in ("tea", "coffee", "milk")]
    eventually(lambda: "Could not hand task" in site.log, 30)
    start_redis()
    site.python("celery -A on_celery worker --pool prefork --concurrency 1 --max-tasks-per-child 1")
    assert [finished(web, task_id) for task_id in ids] == [whole(2)] * 3
    assert site.log.count("Wrote page") == 6


def test_temporal(site):
    port = free_port()
    site.env |= {"TEMPORAL_ADDRESS": f"127.0.0.1:{port}", "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
    temporal = program("temporal")
    site.start(temporal, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port)
    eventually(lambda: "Metrics:" in site.log, 60)

    def ask(*command):
        return json.loads(subprocess.check_output([temporal, "activity", *command, "-o", "json"], env=site.env))

    web = site.web("on_temporal")
    ids = deploy_crash_and_failed_delivery(site, web, lambda **env: site.python("on_temporal", **env))
    activities = [activity["activityId"] for activity in ask("list")]
    assert [sum(name.startswith(task_id) for name in activities) for task_id in ids] == [3, 2]
    assert {ask("describe", "--activity-id", name)["attempt"] for name in activities} == {1}


def test_lambda(site, postgres):
    web, worker = (site.stack.enter_context(lambda_function()) for _ in range(2))
    site.env |= {
        "AWS_ENDPOINT_URL": f"http://{worker.address}",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": "none",
        "AWS_SECRET_ACCESS_KEY": "none",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def start(function, handler):
        function.process = site.python(f"awslambdaric on_lambda.{handler}", AWS_LAMBDA_RUNTIME_API=function.address)

    start(web, "web")
    start(worker, "worker")
    url = FunctionURL(web)
    assert text_of(url.send(order("tea", 3))) == whole(3)

    # Frozen processes lose their connections.
    eventually(lambda: web.is_frozen and worker.is_frozen)
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    assert postgres.run(site.database, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")

    job = url.send(order("coffee", 20, NOW))["id"]
    site.wait_for_pages("coffee", 5)
    worker.process.kill()  # its time limit
    lost = url.send(order("milk", 3, NOW))["id"]
    assert worker.events.get(timeout=10) == {"task_id": lost}

    # The web process stays frozen, so only the schedule can save those two.
    start(worker, "worker")
    deadline = time.monotonic() + 90
    while len(site.pages("coffee")) < 20 or len(site.pages("milk")) < 3:
        assert time.monotonic() < deadline
        worker.events.put({"source": "aws.events"})
        time.sleep(3)
    assert (finished(url, job), finished(url, lost)) == (whole(20), whole(3))
    assert site.pages("coffee").total() <= 21
    assert [worker.invokes.count({"task_id": task_id}) for task_id in (job, lost)] == [2, 2]
