"""The client of release 0.1, which must be on the path: URL WAY... -> JSON of what it read."""

import json
import sys
from pathlib import Path

import a2a_core
from a2a_core import Client, TaskFailed

assert Path(a2a_core.__file__).parent.parent == Path.cwd()


def follow(client, text, **options):
    read = ""
    stream = client.stream(text, **options)
    try:
        for update in stream:
            read += update.text
    except TaskFailed as failure:
        return read + failure.task.status.text
    task = stream.result
    if task.state in ("input-required", "auth-required"):
        return task.text + follow(client, "Those", task_id=task.id)
    assert read == task.text
    data = "" if task.data is None else json.dumps(task.data, ensure_ascii=False)
    return read if read == data else read + data  # data alone may also come as text


url, *ways = sys.argv[1:]
clients = {f"released_{dialect}": Client(url, dialect=dialect) for dialect in ("1.0", "0.3")}
print(json.dumps({name: {way: follow(client, way) for way in ways} for name, client in clients.items()}))
