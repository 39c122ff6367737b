"""What a workflow file says: when it runs, and with which inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.git.patterns import gitea_glob
from gitea_mcp_py.output.choices import pick
from gitea_mcp_py.output.words import quoted

YAML_TRUE = ("true", "yes", "on")


@dataclass(frozen=True)
class Workflow:
    file: str
    name: str
    triggers: Mapping[str, Mapping[str, Any]]
    """Each event, with its filters or inputs."""

    @classmethod
    def parse(cls, file: str, source: bytes) -> Self:
        import yaml  # slow to load, and few calls need it

        try:
            # BaseLoader keeps every scalar as text; the others read the key `on` as True.
            content = _mapping(yaml.load(source, yaml.BaseLoader))
        except (yaml.YAMLError, RecursionError) as error:
            mark = getattr(error, "problem_mark", None)
            line = f" (line {mark.line + 1})" if mark else ""
            raise Failure(Code.INVALID, f"{file} is not valid YAML{line}, so it cannot run. Fix it first.") from None
        events = content.get("on", {})
        triggers = {str(event): _mapping(_mapping(events).get(str(event))) for event in _list(events)}
        return cls(file, str(content.get("name") or file), triggers)

    def runs_on(self, event: str, branch: str) -> bool:
        """A filter on paths is taken to match."""
        if event not in self.triggers:
            return False
        filters = self.triggers[event]
        if "types" in filters and {"opened", "synchronize", "synchronized"}.isdisjoint(
            map(str, _list(filters["types"]))
        ):
            return False
        if "branches" in filters:
            return _selects(filters["branches"], branch)
        if "branches-ignore" in filters:
            return not _selects(filters["branches-ignore"], branch)
        return "tags" not in filters and "tags-ignore" not in filters

    def is_twin_of(self, other: Self, event: str) -> bool:
        """Whether it has the other's name, and is sure to run on an event on which the other did."""
        is_automatic = event == "push" or event.startswith("pull_request")
        return (
            is_automatic and self.name == other.name and self.triggers.get(event) in ({}, other.triggers.get(event, {}))
        )

    def checked_inputs(self, given: Mapping[str, str]) -> dict[str, str]:
        """Spelt as the file spells them. Gitea accepts a missing trigger and any inputs without a word."""
        if "workflow_dispatch" not in self.triggers:
            raise Failure(Code.INVALID, f"{self.file} cannot be started by hand. Add workflow_dispatch to its `on:`.")
        declared = _mapping(self.triggers["workflow_dispatch"].get("inputs"))
        inputs = {pick("input", name, declared): value for name, value in given.items()}
        missing = [name for name, rules in declared.items() if _needs_value(rules) and not inputs.get(name, "").strip()]
        if missing:
            names = ", ".join(map(quoted, missing))
            advice = f"the input {names}. Add it" if len(missing) == 1 else f"the inputs {names}. Add them"
            raise Failure(Code.INVALID, f"{self.file} needs {advice} to inputs.")
        return {name: _checked_value(name, value, _mapping(declared[name])) for name, value in inputs.items() if value}


def _needs_value(rules: object) -> bool:
    return str(_mapping(rules).get("required")).lower() in YAML_TRUE and not _mapping(rules).get("default")


def _checked_value(name: str, value: str, rules: Mapping[str, Any]) -> str:
    kind = rules.get("type")
    if kind == "choice":
        return pick(f"value of {name} called", value, map(str, _list(rules.get("options", []))))
    if kind == "boolean":
        return pick(f"value of {name} called", value, ["true", "false"])
    if kind == "number" and not value.lstrip("-").replace(".", "", 1).isdecimal():
        raise Failure(Code.INVALID, f"The input {quoted(name)} must be a number.")
    return value


def _selects(patterns: object, branch: str) -> bool:
    """The last pattern that matches decides, and one that starts with ! excludes."""
    matching = [text for text in map(str, _list(patterns)) if gitea_glob(text.removeprefix("!"), "/")(branch)]
    return bool(matching) and not matching[-1].startswith("!")


def _list(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) else list(value)


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
