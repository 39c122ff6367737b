"""Writes recordings as JSON that a reviewer can read, and reads them again.

An object that occurs more than once, such as a user or a repository, is written once under `objects`. Each occurrence
is then `{"$like": NAME}`, with the fields in which it differs.
"""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lab.recordings.model import ADDRESS, Json, Recording, Request, Step

FOLDER = Path(__file__).parents[2] / "tests" / "data" / "recordings"
DESCRIPTION_FILE = "_description.json"
"""The API description of a series of servers."""
SHARED_FILE = "_shared.json"
"""The answers that hold for every test of a series."""
LIKE = "$like"
LINE_LENGTH = 120


def save(file: Path, recording: Recording) -> None:
    steps = {
        f"{number} {step.request}": ({} if step.sent is None else {"sent": step.sent}) | step.answer
        for number, step in enumerate(recording.steps, 1)
    }
    reads = {str(request): _grouped(answers) for request, answers in sorted(recording.reads.items())}
    traffic = {"steps": steps, "reads": reads}
    objects = _RepeatedObjects(traffic)
    head = {"version": recording.version, "project": recording.project, "clock": _changes(recording.clock)}
    write_json(file, head | objects.shorten(traffic) | {"objects": dict(sorted(objects.by_name.items()))})


def load(file: Path) -> Recording:
    data = read_json(file)
    recording = Recording(data["version"], data["project"])
    recording.clock = {int(state): date for state, date in data["clock"].items()}
    for name, answer in _expanded(data["steps"], data["objects"]).items():
        sent = answer.pop("sent", None)
        recording.steps.append(Step(Request(*name.split(" ", 3)[1:]), answer, sent))
    for name, answers in _expanded(data["reads"], data["objects"]).items():
        by_state = recording.reads[Request(*name.split(" "))] = {}
        for answer in answers:
            by_state.update(dict.fromkeys(answer.pop("after"), answer))
    return recording


def read_json(file: Path) -> Json:
    return json.loads(file.read_text(encoding="utf-8"))


def write_json(file: Path, data: Json) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(_laid_out(data) + "\n", encoding="utf-8", newline="\n")


def _grouped(answers: dict[int, Json]) -> list[Json]:
    """Return each different answer once, with the steps after which it was given."""
    groups: dict[str, Json] = {}
    for state, answer in sorted(answers.items()):
        groups.setdefault(json.dumps(answer), {"after": [], **answer})["after"].append(state)
    return list(groups.values())


def _changes(clock: dict[int, str]) -> dict[str, str]:
    first_states = {date: state for state, date in sorted(clock.items(), reverse=True)}
    return {str(state): clock[state] for state in sorted(first_states.values())}


class _RepeatedObjects:
    """Finds the objects that occur more than once. Two are the same if they have one address and the same fields."""

    def __init__(self, data: Json) -> None:
        self.by_name: Json = {}
        self._names: dict[tuple[str, ...], str] = {}
        self._counts = Counter(map(_identity, _objects_in(data)))

    def shorten(self, data: Any) -> Any:
        """Return the data with a reference in place of each repeated object."""
        if isinstance(data, list):
            return [self.shorten(item) for item in data]
        if not isinstance(data, dict):
            return data
        fields = {key: self.shorten(value) for key, value in data.items()}
        identity = _identity(data)
        if not identity or self._counts[identity] == 1:
            return fields
        if identity not in self._names:
            namesakes = sum(other[0] == identity[0] for other in self._names)
            self._names[identity] = f"{identity[0]} ({namesakes + 1})" if namesakes else identity[0]
        name = self._names[identity]
        first = self.by_name.setdefault(name, fields)
        return {LIKE: name} | {key: value for key, value in fields.items() if value != first[key]}


def _identity(data: Json) -> tuple[str, ...]:
    """Return an object's address and the names of its fields, or nothing if it has no address."""
    address = data.get("html_url") or data.get("url") or data.get("login")
    return (address.removeprefix(ADDRESS), *data) if isinstance(address, str) and address else ()


def _objects_in(data: Any) -> Iterator[Json]:
    if isinstance(data, dict):
        yield data
        data = list(data.values())
    if isinstance(data, list):
        for item in data:
            yield from _objects_in(item)


def _expanded(data: Any, objects: Json) -> Any:
    if isinstance(data, list):
        return [_expanded(item, objects) for item in data]
    if not isinstance(data, dict):
        return data
    fields = objects[data[LIKE]] | data if LIKE in data else data
    return {key: _expanded(value, objects) for key, value in fields.items() if key != LIKE}


def _laid_out(data: Any, indent: str = "", label: str = "") -> str:
    """Return JSON in which a value has one line if it fits there, or else a line for each of its parts."""
    line = indent + label + json.dumps(data, ensure_ascii=False)
    if len(line) < LINE_LENGTH or not data or not isinstance(data, dict | list):
        return line
    if isinstance(data, dict):
        opening, closing = "{}"
        parts = [_laid_out(value, indent + " ", f"{json.dumps(key)}: ") for key, value in data.items()]
    else:
        opening, closing = "[]"
        parts = [_laid_out(item, indent + " ") for item in data]
    return f"{indent}{label}{opening}\n" + ",\n".join(parts) + f"\n{indent}{closing}"
