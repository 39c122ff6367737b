"""Opens an address in the user's browser."""

import os
import re
import subprocess
import sys
import threading

from gitea_mcp_py.config.flags import OUR_VARIABLES

TERMINAL_BROWSER = re.compile(r"(?:^|[/\\])(?:lynx|w3m|e?links2?|www-browser|browsh|carbonyl)(?:\.exe)?(?:[\s:;]|$)")
# Only the preferred browser is tried.
OPEN = "import sys, webbrowser; sys.exit(not webbrowser.get().open(sys.stdin.read()))"


def has_browser() -> bool:
    """Return whether there is a desktop, or the user has named a browser that needs no terminal."""
    if named := os.environ.get("BROWSER", "").strip():
        return not TERMINAL_BROWSER.search(named)
    if sys.platform in ("win32", "darwin"):
        return "SSH_CONNECTION" not in os.environ
    return bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


def start_browser(address: str) -> subprocess.Popen[bytes]:
    """Start a process that opens the address, and whose exit status says whether it could.

    It is a process of its own because a browser would inherit our stdout, which carries MCP messages, and our token.
    Without TERM, Python looks for no browser that runs in a terminal.
    """
    environment = {
        name: value for name, value in os.environ.items() if name != "TERM" and not name.startswith(OUR_VARIABLES)
    }
    process = subprocess.Popen(
        [sys.executable, "-I", "-c", OPEN],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
    )
    if process.stdin:
        with process.stdin:
            process.stdin.write(address.encode())
    threading.Thread(target=process.wait, daemon=True).start()  # some browsers run until their window is closed
    return process
