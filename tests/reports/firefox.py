"""Debian's Firefox, driven by its Marionette protocol. Playwright needs a build of its own."""

import json
import socket
import subprocess
from contextlib import contextmanager

from tests.support import eventually, require

# Any free port, and no looking up of Mozilla's servers.
PREFERENCES = {"marionette.port": 0, "network.dns.disabled": True}
ELEMENT = "element-6066-11e4-a52e-4f735466cecf"  # WebDriver's key for an element's id


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession", timeouts={"implicit": 60_000})

    def send(self, command, **parameters):
        """Sends a command of WebDriver, and returns its answer."""
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, answer = self._receive()
        assert not error, error["message"]
        return answer

    def find(self, selector):
        """The id of the first such element, which is waited for."""
        found = self.send("FindElement", using="css selector", value=selector)
        return found["value"][ELEMENT]

    def click(self, selector):
        self.send("ElementClick", id=self.find(selector))

    def type(self, selector, text):
        self.send("ElementSendKeys", id=self.find(selector), text=text)

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def texts(self, selector):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{found}.map((one) => one.textContent.trim())")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))


@contextmanager
def launch_firefox(profile):
    program = require("firefox-esr")
    profile.mkdir()
    lines = (f'user_pref("{name}", {json.dumps(value)});\n' for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    with subprocess.Popen(command) as process:
        try:
            written = profile / "MarionetteActivePort"
            port = int(eventually(lambda: written.exists() and written.read_text()))
            with socket.create_connection(("127.0.0.1", port)) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            process.terminate()
