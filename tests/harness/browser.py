"""Drives a headless Chromium over its DevTools pipe, with the standard library alone.

    with Browser() as browser:
        browser.open(path)
        browser.click("#heat td")
        assert browser.evaluate("document.title") == ...
        assert browser.problems == [] and browser.requests == []
"""

import base64
import fcntl
import json
import os
import pathlib
import select
import shutil
import signal
import subprocess
import tempfile
import time
import unittest

PATIENCE_S = 120
KEY_CODES = {"Tab": 9, "Enter": 13, "Escape": 27, " ": 32, "ArrowUp": 38, "ArrowRight": 39,
             "ArrowDown": 40}
FLAGS = [
    "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage",
    "--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe",
]


def _high_pipe():
    """A pipe whose ends cannot collide with descriptors 3 and 4, which Chromium expects."""
    ends = os.pipe()
    moved = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for end in ends]
    for end in ends:
        os.close(end)
    return moved


class Browser:
    """One tab. Starting takes seconds, so share one among a class's tests."""

    def __init__(self, width=1280, height=900):
        program = shutil.which(os.environ.get("CHROMIUM", "chromium"))
        if not program:
            raise unittest.SkipTest("chromium is not installed")
        self.problems = []  # exceptions, console errors, policy violations and dialogs
        self.requests = []  # every URL asked for, but the page itself and data: URLs
        self._url, self._session, self._loaded = None, None, False
        self._pending, self._last_id = b"", 0
        self._profile = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        commands, self._commands = _high_pipe()
        self._replies, replies = _high_pipe()
        flags = FLAGS + [f"--user-data-dir={self._profile.name}"]
        if os.geteuid() == 0:
            flags.append("--no-sandbox")
        self._process = subprocess.Popen(
            ["bash", "-c", f'exec "$@" 3<&{commands} 4>&{replies}', "-", program, *flags],
            pass_fds=(commands, replies), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL, start_new_session=True)
        os.close(commands)
        os.close(replies)
        try:
            target = self.call("Target.createTarget", url="about:blank")
            self._session = self.call("Target.attachToTarget", flatten=True, **target)["sessionId"]
            for domain in ("Page", "Runtime", "Log", "Network"):
                self.call(f"{domain}.enable")
            self.resize(width, height)
        except BaseException:
            self.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        os.close(self._commands)
        os.close(self._replies)
        self._profile.cleanup()

    def _send(self, method, parameters):
        self._last_id += 1
        message = {"id": self._last_id, "method": method, "params": parameters}
        if self._session:
            message["sessionId"] = self._session
        with open(self._commands, "wb", closefd=False) as pipe:
            pipe.write(json.dumps(message).encode() + b"\0")
        return self._last_id

    def _receive(self):
        deadline = time.monotonic() + PATIENCE_S
        while b"\0" not in self._pending:
            if not select.select([self._replies], [], [], max(0, deadline - time.monotonic()))[0]:
                raise TimeoutError("Chromium does not answer")
            more = os.read(self._replies, 1 << 20)
            if not more:
                raise RuntimeError("Chromium has exited")
            self._pending += more
        text, self._pending = self._pending.split(b"\0", 1)
        message = json.loads(text)
        self._notice(message.get("method"), message.get("params"))
        return message

    def _notice(self, event, details):
        if event == "Page.loadEventFired":
            self._loaded = True
        elif event == "Runtime.exceptionThrown":
            self.problems.append(json.dumps(details["exceptionDetails"]))
        elif event == "Runtime.consoleAPICalled" and details["type"] in ("error", "assert"):
            self.problems.append(json.dumps(details["args"]))
        elif event == "Log.entryAdded" and details["entry"]["level"] == "error":
            self.problems.append(details["entry"]["text"])
        elif event == "Page.javascriptDialogOpening":
            self.problems.append(f"dialog: {details['message']}")
            self._send("Page.handleJavaScriptDialog", {"accept": False})
        elif event == "Network.requestWillBeSent":
            url = details["request"]["url"]
            if url != self._url and not url.startswith("data:"):
                self.requests.append(url)

    def call(self, method, **parameters):
        """Any DevTools command."""
        wanted = self._send(method, parameters)
        while (message := self._receive()).get("id") != wanted:
            pass
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def resize(self, width, height):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=height,
                  deviceScaleFactor=1, mobile=False)

    def open(self, path, dark=False):
        """Loads a file, and starts `problems` and `requests` afresh."""
        scheme = {"name": "prefers-color-scheme", "value": "dark" if dark else "light"}
        self.call("Emulation.setEmulatedMedia", features=[scheme])
        self._url = pathlib.Path(path).resolve().as_uri()
        self.problems, self.requests, self._loaded = [], [], False
        failure = self.call("Page.navigate", url=self._url).get("errorText")
        if failure:
            raise RuntimeError(f"{path}: {failure}")
        while not self._loaded:
            self._receive()

    def evaluate(self, expression):
        """The value of a JavaScript expression, awaited if it is a promise."""
        reply = self.call("Runtime.evaluate", expression=expression, returnByValue=True,
                          awaitPromise=True)
        if "exceptionDetails" in reply:
            raise RuntimeError(f"{expression}: {reply['result'].get('description')}")
        return reply["result"].get("value")

    def texts(self, selector):
        """The text of every element that matches."""
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => e.textContent)")

    def hover(self, selector, across=0.5, down=0.5):
        """Moves the real pointer to that fraction of the element's box; returns where."""
        box = self.evaluate(f"""(e => (e.scrollIntoView({{block: "nearest"}}),
            e.getBoundingClientRect().toJSON()))(document.querySelector({json.dumps(selector)}))""")
        point = {"x": box["x"] + across * box["width"], "y": box["y"] + down * box["height"]}
        self.call("Input.dispatchMouseEvent", type="mouseMoved", **point)
        return point

    def click(self, selector, across=0.5, down=0.5):
        point = self.hover(selector, across, down)
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    def type(self, selector, text):
        self.click(selector)
        self.call("Input.insertText", text=text)

    def drag(self, selector, start, end):
        """From one fraction of the element's width to another."""
        first, last = self.hover(selector, start), self.hover(selector, end)
        for kind, point in ("mousePressed", first), ("mouseMoved", last), ("mouseReleased", last):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)

    def press(self, *keys):
        for key in keys:
            text = {"Enter": "\r", " ": " "}.get(key, "")
            for kind in ("keyDown", "keyUp"):
                self.call("Input.dispatchKeyEvent", type=kind, key=key, text=text,
                          windowsVirtualKeyCode=KEY_CODES[key])

    def tab_to(self, selector):
        for _ in range(100):
            self.press("Tab")
            if self.evaluate(f"document.activeElement.matches({json.dumps(selector)})"):
                return
        raise AssertionError(f"Tab does not reach {selector}")

    def back(self):
        self.evaluate("""new Promise(done => {
            addEventListener("hashchange", () => setTimeout(done, 50), {once: true});
            history.back();
        })""")

    def values(self, selector):
        return self.evaluate(f"""[...document.querySelectorAll({json.dumps(selector)})].map(
            e => e.type === "checkbox" ? e.checked : e.selectedOptions?.[0].text ?? e.value)""")

    def overflow_at(self, width):
        """What sticks out of a window so wide, or must be scrolled sideways within it."""
        self.resize(width, 900)
        try:
            return self.evaluate("""new Promise(requestAnimationFrame).then(() =>
                [...document.querySelectorAll("html, .scroll, pre")].filter(
                    e => e.scrollWidth > e.clientWidth).map(e => e.outerHTML.slice(0, 200)))""")
        finally:
            self.resize(1280, 900)

    def screenshot(self, path):
        """Saves the whole page as a PNG."""
        size = self.call("Page.getLayoutMetrics")["cssContentSize"]
        image = self.call("Page.captureScreenshot", captureBeyondViewport=True,
                          clip={**size, "scale": 1})
        pathlib.Path(path).write_bytes(base64.b64decode(image["data"]))
