"""Stand-ins for the user at the permission page: a browser that only notes its address, and the real Chromium."""

import base64
import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx

from lab.project import eventually
from lab.server import free_port

# It also prints, as real browsers do.
NOTE_THE_ADDRESS = "import sys; print('Opening'); open(sys.argv[1], 'a').write(sys.argv[2] + chr(10))"
CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)
TAB, ENTER = "\ue004", "\ue007"


class NotingBrowser:
    def __init__(self, folder: Path) -> None:
        self._file = folder / "addresses"
        self._file.touch()
        script = folder / "browser.py"
        script.write_text(NOTE_THE_ADDRESS, encoding="utf-8")
        self.command = shlex.join([Path(sys.executable).as_posix(), script.as_posix(), self._file.as_posix()]) + " %s"
        """The value for BROWSER."""

    @property
    def addresses(self) -> list[str]:
        return self._file.read_text(encoding="utf-8").split()

    def page(self, number: int = 1) -> str:
        """Wait until so many pages have been opened, and return the address of the last."""
        return eventually(lambda: self.addresses[number - 1 :])[0]

    def click(self, choice: str, number: int = 1) -> str:
        """Load a page and press one of its buttons. Return the HTML of the question."""
        question = httpx.get(self.page(number)).raise_for_status().text
        httpx.post(self.page(number), data={"answer": choice}).raise_for_status()
        return question


class Chromium:
    """One window, worked through WebDriver."""

    def __init__(self, driver: httpx.Client) -> None:
        flags = CHROMIUM_FLAGS.split() + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
        options = {"goog:chromeOptions": {"binary": shutil.which("chromium"), "args": flags}}
        started = driver.post("/session", json={"capabilities": {"alwaysMatch": options}}).raise_for_status()
        self._driver, self._session = driver, f"/session/{started.json()['value']['sessionId']}"

    def visit(self, address: str, *, width: int = 900, scheme: str = "light") -> None:
        self._devtools("Emulation.setDeviceMetricsOverride", width=width, height=640, deviceScaleFactor=1, mobile=False)
        self._devtools("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self._post("/url", url=address)

    def evaluate(self, expression: str) -> Any:
        return self._post("/execute/sync", script=f"return {expression}", args=[])

    def press(self, *keys: str) -> None:
        strokes = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self._post("/actions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])

    def choose(self, label: str) -> None:
        """Press Tab until a button has the focus, and then Enter."""
        for _ in range(8):
            self.press(TAB)
            if self.evaluate("document.activeElement.textContent") == label:
                self.press(ENTER)
                eventually(lambda: not self.evaluate("document.forms.length"))
                return
        raise LookupError(f"The keyboard does not reach {label}")

    def screenshot(self) -> bytes:
        return base64.b64decode(self._devtools("Page.captureScreenshot")["data"])

    def close(self) -> None:
        self._driver.delete(self._session)

    def _devtools(self, command: str, **parameters: object) -> Any:
        return self._post("/goog/cdp/execute", cmd=command, params=parameters)

    def _post(self, path: str, **body: object) -> Any:
        return self._driver.post(self._session + path, json=body).raise_for_status().json()["value"]


@contextmanager
def running_chromium() -> Iterator[Chromium]:
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        raise RuntimeError("Chromium is needed. On Debian: apt-get install chromium chromium-driver")
    port = free_port()
    with (
        subprocess.Popen(["chromedriver", f"--port={port}"], stdout=subprocess.DEVNULL) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120) as driver,
    ):

        def is_ready() -> bool:
            with suppress(httpx.TransportError):
                return driver.get("/status").is_success
            return False

        try:
            eventually(is_ready)
            window = Chromium(driver)
            try:
                yield window
            finally:
                window.close()
        finally:
            process.kill()
