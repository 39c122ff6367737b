"""Reads the settings out of an entry in a client's configuration, whichever program the entry launches."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from gitea_mcp_py import NAME
from gitea_mcp_py.config.flags import (
    OUR_VARIABLES,
    Parser,
    add_server_flags,
    flag_values,
    normalise_dashes,
    variable_name,
)

OUR_NAME = re.compile(r"(?i)gitea[-_]mcp")
# Any other option of uv, pipx or docker takes a value.
LAUNCHER_SWITCHES = re.compile(
    r"-[itqmyP]+|--(rm|init|interactive|tty|quiet|offline|isolated|refresh|frozen|no-.*)|.*=.*"
)


class Launch(NamedTuple):
    command: list[str]
    variables: dict[str, str]

    @property
    def is_in_docker(self) -> bool:
        return bool(self.command) and Path(self.command[0]).stem in ("docker", "podman")


@dataclass(frozen=True)
class ServerEntry:
    variables: Mapping[str, str]
    flags: dict[str, str]
    """The values of its flags, by the name of their setting."""
    env_file: Path | None

    @classmethod
    def read(cls, launch: Launch) -> Self:
        """Collect the variables, flags and env file that a client's entry passes to the server."""
        command, start = launch.command, _start_of_our_arguments(launch)
        parser = Parser(NAME, add_help=False, allow_abbrev=False)
        add_server_flags(parser)
        options, _ = parser.parse_known_args(normalise_dashes(command[start:]))

        given = dict(launch.variables)
        env_file = options.env_file
        launcher = [part for word in command[:start] for part in (word.split("=", 1) if word[:2] == "--" else [word])]
        for option, value in itertools.pairwise(launcher):
            if option in ("-e", "--env") and "=" in value:
                name, _, text = value.partition("=")
                given[name] = text
            elif option == "--env-file":
                env_file = env_file or Path(value)
        ours = {
            name: name.upper() for name in given if name.upper().startswith(OUR_VARIABLES)
        }  # read in any letter case
        return cls({ours.get(name, name): value for name, value in given.items()}, flag_values(options), env_file)

    @property
    def as_variables(self) -> dict[str, str]:
        """Return its variables and its flags as variables. Its env file is not included."""
        return {**self.variables, **{variable_name(setting): value for setting, value in self.flags.items()}}


def _start_of_our_arguments(launch: Launch) -> int:
    """Return the index after the word that names this program or the Docker image, or 1 if there is none."""
    command = launch.command
    for index, word in enumerate(command):
        before = command[index - 1] if index else ""
        is_value = before.startswith("-") and not LAUNCHER_SWITCHES.fullmatch(before)
        is_image = launch.is_in_docker and "run" in command[:index]
        if not is_value and not word.startswith("-") and (is_image or OUR_NAME.search(Path(word).name)):
            return index + 1
    return 1
