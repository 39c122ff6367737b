"""Well-known kinds of key and token."""

import re

CREDENTIAL = (
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\pZ]+[\w+/:]{9}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|\bgh[pousr]_[A-Za-z0-9]{36}|\bgithub_pat_\w{60}|\bglpat-[\w-]{20}|\bxox[abprs]-\d[\w-]{20}|\bAIza[\w-]{35}"
    r"|\bsk-(?:ant|proj)-[\w-]{30}|\b[sr]k_live_\w{20}|\bnpm_[A-Za-z0-9]{36}|\bpypi-AgE[\w-]{50}"
)


AWS_EXAMPLE = re.compile(r"A[KS]IA\w*EXAMPLE")


def credentials_in(text: str) -> set[str]:
    import re2  # a hundred times as quick as `re` here, but the start does not need it

    return {key for key in re2.findall(CREDENTIAL, text) if not AWS_EXAMPLE.match(key)}
