"""A loopback TCP proxy that stands for the network between a worker and PostgreSQL.

It does not parse the protocol. A round trip begins whenever the client speaks after the server has.
"""

import socket
import threading
import time
from contextlib import suppress

_PIECE = 16 * 1024


class Held:
    """A request or a reply that the proxy keeps back."""

    def __init__(self, side, marker):
        self.side = side
        self.marker = marker
        self.link = None
        self.caught = threading.Event()
        self.decided = threading.Event()
        self.answered = threading.Event()  # the server has replied to the request

    def wait(self):
        assert self.caught.wait(20), f"no request had {self.marker}"

    def release(self):
        """Let it go on, and wait until the server has dealt with the request."""
        self.wait()
        self.decided.set()
        assert self.answered.wait(20)

    def cut_client(self):
        """The client sees its connection fail. A held request can still reach the server."""
        self.wait()
        _shut(self.link.client)

    def drop(self):
        """Lose it, and the connection with it."""
        self.wait()
        self.link.cut()
        self.decided.set()


class _Link:
    """One connection."""

    def __init__(self, client, server):
        self.client = client
        self.server = server
        self.speaker = None
        self.held = None

    def cut(self):
        _shut(self.client)
        _shut(self.server)


class Proxy:
    """`delay` is in seconds for a round trip, and `bandwidth` in bytes a second for each direction.

    All connections share the bandwidth. Both may be changed at any time, and so may `refusing`.
    """

    def __init__(self, url, delay=0.0, bandwidth=None):
        self.delay = delay
        self.bandwidth = bandwidth
        self.refusing = False  # new connections
        self.round_trips = 0
        self.bytes = {"request": 0, "reply": 0}
        self._free_at = {"request": 0.0, "reply": 0.0}
        self._lock = threading.Lock()
        self._traps = []
        self._links = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        before, _, after = url.partition("@127.0.0.1:")
        port, _, database = after.partition("/")
        self._target = ("127.0.0.1", int(port))
        self.url = f"{before}@127.0.0.1:{self._listener.getsockname()[1]}/{database}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        _shut(self._listener)
        self._listener.close()
        self.cut()

    def hold(self, side, marker):
        """Keep back the next "request" that has these bytes in it, or the "reply" to it."""
        held = Held(side, marker)
        with self._lock:
            self._traps.append(held)
        return held

    def cut(self):
        """End every connection."""
        for link in self._links.copy():
            link.cut()
            if link.held:
                link.held.decided.set()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server:
            if self.refusing or server.connect_ex(self._target):
                return
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            link = _Link(client, server)
            self._links.add(link)
            arguments = (link, "reply", server, client)
            replies = threading.Thread(target=self._pump, args=arguments, daemon=True)
            replies.start()
            self._pump(link, "request", client, server)
            replies.join()
            self._links.remove(link)

    def _pump(self, link, side, source, sink):
        with suppress(OSError):
            while data := source.recv(_PIECE):
                time.sleep(self._travel_time(link, side, len(data)))
                self._hold_if_wanted(link, side, data)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def _travel_time(self, link, side, size):
        seconds = 0
        with self._lock:
            self.bytes[side] += size
            if link.speaker != side:  # later pieces travel right behind the first
                link.speaker = side
                seconds = self.delay / 2
                self.round_trips += side == "request"
            if self.bandwidth:
                now = time.monotonic()
                self._free_at[side] = max(now, self._free_at[side]) + size / self.bandwidth
                seconds += self._free_at[side] - now
        return seconds

    def _hold_if_wanted(self, link, side, data):
        if side == "request" and self._traps:
            with self._lock:
                if trap := next((trap for trap in self._traps if trap.marker in data), None):
                    self._traps.remove(trap)
                    trap.link = link
                    link.held = trap
        if held := link.held:
            if side == "reply":
                held.answered.set()
            if side == held.side:
                held.caught.set()
                held.decided.wait()


def _shut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
