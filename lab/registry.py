"""`uv run python -m lab.registry` copies the version and description from manifest.json into server.json."""

import json
from pathlib import Path

ROOT = Path(__file__).parents[1]
REGISTRY_ENTRY = ROOT / "server.json"


def registry_entry() -> str:
    manifest, entry = (json.loads(file.read_bytes()) for file in (ROOT / "manifest.json", REGISTRY_ENTRY))
    entry["description"] = manifest["description"]
    entry["version"] = entry["packages"][0]["version"] = manifest["version"]
    return json.dumps(entry, indent=2) + "\n"


if __name__ == "__main__":
    REGISTRY_ENTRY.write_text(registry_entry(), encoding="utf-8", newline="\n")
