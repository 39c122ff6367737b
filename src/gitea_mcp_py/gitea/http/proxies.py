"""Chooses the proxy for an address as git and curl do. httpx knows neither address ranges nor the system's list."""

import ipaddress
import urllib.request
from contextlib import suppress
from urllib.parse import urlsplit

PROXY_WANTS_LOGIN = (
    "The proxy, not Gitea, wants a login (407). Put the user and password in HTTPS_PROXY, or add Gitea to NO_PROXY."
)


def proxy_for(url: str) -> str:
    """Return the proxy for a URL from the environment or the system's settings, or "" to connect directly."""
    parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy, host = proxies.get(parts.scheme) or proxies.get("all"), parts.hostname or ""
    exceptions = proxies.get("no", "").replace(",", " ").split()
    if (
        not proxy
        or any(_covers(exception, host) for exception in exceptions)
        or urllib.request.proxy_bypass(parts.netloc)
    ):
        return ""
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(exception: str, host: str) -> bool:
    """Return whether an entry of NO_PROXY is the host, a domain above it, or a range of addresses that holds it."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(exception.replace("[", "").replace("]", ""), False)
    return exception == "*" or f".{host.rstrip('.')}".endswith("." + exception.lower().strip("*."))
