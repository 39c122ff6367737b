"""Checks a dispatch against its workflow file. Gitea accepts a missing trigger and any inputs without a word."""

from collections.abc import Mapping
from typing import Any

from gitea_mcp_py.errors import Code, Failure
from gitea_mcp_py.text.words import pick, quoted


def checked_inputs(file_name: str, source: bytes, given: Mapping[str, str]) -> dict[str, str]:
    """The inputs, with names and choices spelt as the file spells them."""
    declared = _declared_inputs(file_name, source)
    inputs = {pick("input", name, declared): value for name, value in given.items()}
    for name, rules in declared.items():
        if not inputs.get(name):
            if rules.get("required") == "true" and not rules.get("default"):
                raise Failure(Code.INVALID, f"{file_name} needs the input {quoted(name)}. Add it to inputs.")
        elif rules.get("type") in ("choice", "boolean"):
            choices = rules.get("options") if rules["type"] == "choice" else ["true", "false"]
            inputs[name] = pick(f"value of {name} called", inputs[name], map(str, choices or ()))
        elif rules.get("type") == "number" and not inputs[name].lstrip("-").replace(".", "", 1).isdecimal():
            raise Failure(Code.INVALID, f"The input {quoted(name)} must be a number.")
    return inputs


def _declared_inputs(file_name: str, source: bytes) -> dict[str, dict[str, Any]]:
    import yaml  # slow to load, and only this tool needs it

    try:
        # BaseLoader keeps every scalar as text; the others read the key `on` as True.
        triggers = _mapping(yaml.load(source, yaml.BaseLoader)).get("on", ())
    except (yaml.YAMLError, RecursionError) as error:
        line = (mark := getattr(error, "problem_mark", None)) and f" (line {mark.line + 1})"
        raise Failure(
            Code.INVALID, f"{file_name} is not valid YAML{line or ''}, so it cannot run. Fix it first."
        ) from None
    if "workflow_dispatch" not in ([triggers] if isinstance(triggers, str) else triggers):
        raise Failure(Code.INVALID, f"{file_name} cannot be started by hand. Add workflow_dispatch to its `on:`.")
    inputs = _mapping(_mapping(_mapping(triggers).get("workflow_dispatch")).get("inputs"))
    return {name: _mapping(rules) for name, rules in inputs.items()}


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
