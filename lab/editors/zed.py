"""Zed on a virtual screen, worked by its keyboard."""

import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from lab.editors.editor import PATIENCE_SECONDS, Answer, Editor
from lab.editors.model import ToolCall
from lab.programs import ZED, conda_program
from lab.project import T, eventually

DEBIAN_PACKAGES = "xvfb xdotool mesa-vulkan-drivers xkb-data fonts-dejavu-core"
KEYBOARD_LAYOUTS = Path("/usr/share/X11/xkb")
VULKAN_DRIVERS = Path("/usr/share/vulkan/icd.d")
KEYMAP = {"f4": "agent::NewThread", "f6": "agent::AllowOnce", "f7": "agent::RejectOnce"}
ANSWER_KEYS = {Answer.ALLOW: "F6", Answer.REJECT: "F7"}
SERVER_IS_READY = "context server gitea initialized"
CALL_IS_SENT = '"method":"tools/call"'


class Zed(Editor):
    key = "zed"
    settings_path = ".config/zed/settings.json"
    init_flags = ("--allow-reads",)

    @staticmethod
    def install() -> list[str]:
        if not (shutil.which("Xvfb") and shutil.which("xdotool") and _software_driver() and KEYBOARD_LAYOUTS.exists()):
            raise RuntimeError(f"Zed needs a virtual screen. On Debian: apt-get install {DEBIAN_PACKAGES}")
        return [conda_program(ZED, "zed")]

    def configure(self) -> None:
        self._windows = 0
        self.environment |= {
            "VK_ICD_FILENAMES": str(_software_driver()),
            "XKB_CONFIG_ROOT": str(KEYBOARD_LAYOUTS),
            "DBUS_SESSION_BUS_ADDRESS": "disabled:",  # a bus is a file, which the network namespace does not hide
            "DBUS_SYSTEM_BUS_ADDRESS": "disabled:",
            "XDG_RUNTIME_DIR": str(self.home),
            "ZED_ALLOW_EMULATED_GPU": "1",
            "ZED_ALLOW_ROOT": "true",
            "ZED_LOG": "info,context_server=trace",
            "SCRIPTED_API_KEY": "none",
        }
        capabilities = {"tools": True, "images": False, "parallel_tool_calls": False, "prompt_cache_key": False}
        provider = {
            "api_url": f"{self.model.url}/v1",
            "available_models": [{"name": "scripted", "max_tokens": 200_000, "capabilities": capabilities}],
        }
        settings = {
            "language_models": {"openai_compatible": {"scripted": provider}},
            "agent": {
                "default_model": {"provider": "scripted", "model": "scripted"},
                "notify_when_agent_waiting": "never",
            },
            "session": {"trust_all_worktrees": True},
            "telemetry": {"diagnostics": False, "metrics": False},
            "auto_update": False,
            "auto_install_extensions": {"html": False},
            "enable_language_server": False,
            "edit_predictions": {"provider": "none"},
            "cursor_blink": False,  # each frame is drawn by the processor
        }
        self.write_json(self.settings_path, settings)
        self.write_json(".config/zed/keymap.json", [{"bindings": KEYMAP}])

    def open(self, folder: Path) -> None:
        """As `cd folder; zed .` does. A second folder gets a second window of the same Zed."""
        if self._windows:
            self.start([*self.command, "."], folder)
        else:
            self._start_screen()
            # The command would detach the editor, and we want its log and its end.
            self.start([str(Path(self.command[0]).parents[1] / "lib" / "zed" / "zed-editor"), str(folder)], folder)
        self._windows += 1
        search = ["search", "--onlyvisible", "--name", f"^{folder.name}$"]
        window = self._wait("a window", lambda: self._xdotool(*search)).split()[-1]
        self._xdotool("windowmove", window, "0", "0", "windowsize", window, "900", "700")
        self._xdotool("windowraise", window, "windowfocus", window)
        self._wait("our server", lambda: self._logged(SERVER_IS_READY) >= self._windows)

    def take_turn(self, call: ToolCall, answer: Answer) -> None:
        """Zed's question shows only on the screen. That it was asked shows in a rejection that holds."""
        sent_before = self._logged(CALL_IS_SENT)
        self._repeat(self._prompt, until=lambda: call.was_made, every=20)
        if answer is Answer.NONE:
            self._wait(f"{call.name} to run unasked", lambda: call.result is not None)
        else:
            self._repeat(lambda: self._xdotool("key", ANSWER_KEYS[answer]), lambda: call.result is not None, every=1)
        if answer is Answer.REJECT:
            assert self._logged(CALL_IS_SENT) == sent_before, f"Zed ran {call.name} unasked: {call.result}"

    def _start_screen(self) -> None:
        # Its only socket is an abstract one, which belongs to our network namespace. With COMPOSITE, Zed draws nothing.
        self.environment["DISPLAY"] = ":77"
        options = "-screen 0 900x700x24 -extension COMPOSITE -nolisten tcp -nolisten unix -nolock -noreset"
        self.start(["Xvfb", self.environment["DISPLAY"], *options.split()], self.home)
        self._wait("the screen", lambda: self._xdotool("getdisplaygeometry"))

    def _prompt(self) -> None:
        self._xdotool("key", "F4", "sleep", "2", "key", "g", "o", "sleep", "0.5", "key", "Return")

    def _repeat(self, press_keys: Callable[[], object], until: Callable[[], bool], every: int) -> None:
        """Zed drops keys that come before it has drawn what takes them."""
        for _ in range(PATIENCE_SECONDS // every):
            press_keys()
            with suppress(TimeoutError):
                eventually(until, every)
                return
        raise TimeoutError(f"Zed did not follow the keys. See {self.log}.")

    def _wait(self, what: str, check: Callable[[], T]) -> T:
        try:
            return eventually(check, PATIENCE_SECONDS)
        except TimeoutError:
            raise TimeoutError(f"Waited in vain for {what}. See {self.log}.") from None

    def _logged(self, text: str) -> int:
        return self.log.read_bytes().count(text.encode())

    def _xdotool(self, *words: str) -> str:
        return subprocess.run(["xdotool", *words], env=self.environment, capture_output=True, encoding="utf-8").stdout


def _software_driver() -> Path | None:
    return next(VULKAN_DRIVERS.glob("lvp_icd*.json"), None)
