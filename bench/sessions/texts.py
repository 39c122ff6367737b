"""Takes real text from the installed packages and the standard library, and makes up secrets and customers."""

import asyncio
import base64
import importlib
import importlib.metadata
import inspect
import logging
import re
import secrets
import traceback
from collections.abc import Callable
from functools import cache
from unittest.mock import Mock

import h11
import httpx
import jwt
from click import IntRange
from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

CUSTOMERS = [
    ("Marta Kowalczyk", "Nordfracht Logistik"),
    ("Devon Achterberg", "Bluepine Health"),
    ("Priya Raghunathan", "Kestrel Payments"),
    ("Tomas Lindqvist", "Vasa Marine"),
    ("Chidi Okonkwo", "Harmattan Energy"),
    ("Yuki Morishita", "Tanuki Games"),
    ("Ines Carvalho", "Douro Seguros"),
    ("Walter Brennecke", "Altmark Stahl"),
]


def source(module: str) -> str:
    return inspect.getsource(importlib.import_module(module))


def sources(package: str, modules: str, folder: str) -> dict[str, str]:
    """Give the package's modules, named with spaces between them, as the files of a folder."""
    return {f"{folder}/{name.replace('.', '/')}.py": source(f"{package}.{name}") for name in modules.split()}


def readme(distribution: str) -> str:
    return importlib.metadata.metadata(distribution).json["description"]


def licence(distribution: str) -> str:
    files = importlib.metadata.files(distribution)
    return next(file for file in files if file.name.startswith("LICENSE")).read_text(encoding="utf-8")


def paragraphs(text: str) -> list[str]:
    """Give the paragraphs that are running prose."""
    blocks = [block.strip("\n") for block in text.split("\n\n")]
    return [block for block in blocks if re.match(r"[A-Z][a-z]* ", block) and len(block.split()) >= 15]


def prose(distribution: str, count: int = 4) -> str:
    """Give the first paragraphs of a README."""
    return "\n\n".join(paragraphs(readme(distribution))[:count])


def definition(text: str, name: str) -> str:
    """Cut a function or class out of source code, which may be only a part of a file."""
    start = re.search(rf"^( *)(?:async def|def|class) {name}\b", text, re.MULTILINE)
    end = re.compile(rf"\n {{0,{len(start[1])}}}[^\s)]").search(text, start.end())
    return text[start.start() : end.start() if end else None].rstrip() + "\n"


def code(text: str, language: str = "python") -> str:
    return f"```{language}\n{text.rstrip()}\n```"


def to_base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def address(name: str, company: str) -> str:
    return f"{name.lower().replace(' ', '.')}@{company.lower().replace(' ', '-')}.example"


def customer_rows() -> str:
    rows = [
        f"cus_{secrets.token_hex(6)},{name},{address(name, company)},{company},{900 + secrets.randbelow(40_000)}\n"
        for name, company in CUSTOMERS
    ]
    return "id,name,email,company,monthly_eur\n" + "".join(rows)


def environment_file() -> str:
    return (
        "LOG_LEVEL=info\nWEB_CONCURRENCY=8\nKEEP_ALIVE_SECONDS=75\n"
        f"DATABASE_URL=postgres://gateway:{secrets.token_urlsafe(12)}@pg-main.prod.acme.internal:5432/gateway\n"
        f"PAYMENTS_API_KEY=sk_live_{secrets.token_hex(16)}\n"
        f"SESSION_SECRET={secrets.token_urlsafe(32)}\n"
        f"SMTP_PASSWORD={secrets.token_urlsafe(10)}\n"
    )


def traceback_of(action: Callable[[], object]) -> str:
    try:
        action()
    except Exception as error:
        return _formatted(error)
    raise AssertionError("Nothing was raised")


def header_traceback() -> str:
    return traceback_of(lambda: h11.Request(method="GET", target="/", headers=[("Host", "example.com ")]))


def url_traceback() -> str:
    return traceback_of(lambda: httpx.URL("https://example.com:port/"))


def range_traceback() -> str:
    return traceback_of(lambda: IntRange(1, 64).convert("0", None, None))


def token_traceback() -> str:
    key = secrets.token_hex(32)
    return traceback_of(lambda: jwt.decode(jwt.encode({"exp": 1}, key), key, algorithms=["HS256"]))


@cache
def gateway_traceback() -> str:
    """Give a traceback that starts in the private gateway and ends in the public h11."""
    caught = []

    async def application(_scope: object, _receive: object, send: Callable) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"2")]})
        try:
            await send({"type": "http.response.body", "body": b"too long"})
        except h11.LocalProtocolError as error:
            caught.append(_formatted(error))

    async def serve() -> None:
        state = ServerState()
        protocol = H11Protocol(Config(application, log_config=None, ws="none", proxy_headers=False), state, {})
        protocol.logger = Mock(level=logging.ERROR)
        protocol.connection_made(Mock(get_extra_info=Mock(return_value=None)))
        protocol.data_received(b"GET / HTTP/1.1\r\nHost: example.com\r\n\r\n")
        await asyncio.gather(*state.tasks)

    asyncio.run(serve())
    return caught[0]


def _formatted(error: Exception) -> str:
    """Format a traceback without this module's frames, and with the paths of a deployed service."""
    stack = traceback.TracebackException.from_exception(error).format()
    text = "".join(part for part in stack if __file__ not in part)
    text = re.sub(r'File "[^"]*site-packages/uvicorn/', 'File "/srv/gateway/', text)
    text = re.sub(r'File "[^"]*site-packages/jwt/', 'File "/srv/auth/', text)
    return re.sub(r'File "[^"]*site-packages/', 'File "/usr/lib/python3/site-packages/', text)
