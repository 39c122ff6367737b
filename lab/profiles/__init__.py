"""Servers that cannot be run here, played by a proxy before the real Gitea 1.25.

    proxy.rule = Profile(proxy, gitea, *FORGEJO_15)
    proxy.rule = Profile(proxy, gitea, identity.version("25.5.0"), older.no_rename)

A behaviour changes both the answers and the API description. The first one listed is nearest to the client.
"""

from lab.profiles.engine import Behaviour, Profile
from lab.profiles.servers import FORGEJO_15, GITEA_1_21, GITEA_1_22, GITEA_1_27

__all__ = ["FORGEJO_15", "GITEA_1_21", "GITEA_1_22", "GITEA_1_27", "Behaviour", "Profile"]
