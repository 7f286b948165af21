"""A running `schedblame record`, and the programs that it talks to, all on loopback."""
import http.server
import json
import os
import re
import socket
import threading
import time
import urllib.request
from datetime import datetime
from decimal import Decimal

from .programs import Tracer

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_SAMPLE = re.compile(r"schedblame_(\w+)(?:\{(.*)\})? (\S+)")
_LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def until(condition, what, timeout=60):
    """The first true result of `condition`. A server that is not up yet counts as false."""
    deadline, last = time.monotonic() + timeout, None
    while time.monotonic() < deadline:
        try:
            if last := condition():
                return last
        except OSError as error:
            last = error
        time.sleep(0.1)
    raise AssertionError(f"gave up waiting for {what}: {last!r}")


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [each.getsockname()[1] for each in sockets]
    for each in sockets:
        each.close()
    return ports


def get(port, path):
    with _opener.open(f"http://127.0.0.1:{port}{path}", timeout=30) as answer:
        return answer.read().decode()


class Page:
    """Metrics as text, with exact values. Names are given without "schedblame_"."""

    def __init__(self, text):
        self.text = text
        lines = [_SAMPLE.fullmatch(line) for line in text.splitlines() if line[0] != "#"]
        self.samples = [(line[1], dict(_LABEL.findall(line[2] or "")), Decimal(line[3]))
                        for line in lines]

    def find(self, metric, /, **wanted):
        return [(labels, value) for found, labels, value in self.samples
                if found == metric and wanted.items() <= labels.items()]

    def sum(self, metric, /, **wanted):
        return sum(value for _, value in self.find(metric, **wanted))

    def ns(self, metric, /, **wanted):
        return int(self.sum(metric, **wanted) * 10**9)


def span(incident):
    """Its start and end, as time.time() gives them."""
    return [datetime.fromisoformat(incident[key]).timestamp() for key in ("start", "end")]


def said(process):
    """Its stderr so far."""
    return os.pread(process._output[1].fileno(), 1 << 20, 0).decode()


def served_port(process):
    return int(until(lambda: re.findall(r"serving http://127.0.0.1:(\d+)/", said(process)),
                     "a server")[-1])


class Recorder(Tracer):
    def __init__(self, *arguments, **options):
        super().__init__("record", *arguments, **options)

    @property
    def port(self):
        return served_port(self)

    def page(self):
        return Page(get(self.port, "/metrics"))

    def measure(self, seconds):
        """Waits until it has measured for so much longer, and gives its metrics then."""
        goal = self.page().sum("measured_seconds_total") + Decimal(seconds) - Decimal("0.1")
        return self.page_with(lambda page: page.sum("measured_seconds_total") >= goal, "intervals")

    def page_with(self, condition, what):
        return until(lambda: condition(page := self.page()) and page, what)


class Receiver(http.server.ThreadingHTTPServer):
    """A webhook's other end. It answers with `statuses` in turn, and then with 204."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            status = self.server.statuses.pop(0) if self.server.statuses else 204
            if status < 300:
                self.server.bodies.append(body)
            self.send_response(status)
            self.end_headers()

        def log_message(self, *_):
            pass

    def __init__(self, statuses=()):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.statuses, self.bodies = list(statuses), []
        self.url = f"http://127.0.0.1:{self.server_port}/hook"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
