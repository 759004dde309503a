"""A database URL, parted from its secrets before anything can print it."""

import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, unquote, urlencode

from workspace_fs.errors import WorkspaceError

_URL = re.compile(
    r"\w+://(?:(?P<user>[^:/?]*)(?::(?P<password>[^/?]*))?@)?(?P<address>[^/?@]*)(?P<path>[^?]*)(?:\?(?P<query>.*))?",
    re.DOTALL,
)
_HOST = r"(?:\[[0-9A-Fa-f:.]+\]|[\w.%-]*)(?::[0-9]{1,5})?"
_ADDRESS = re.compile(rf"{_HOST}(?:,{_HOST})*")
_SECRET = re.compile(r"pass(?!file)|pwd|secret|scram|token", re.IGNORECASE)
_IDENTIFIER = re.compile(r"[a-z_][a-z0-9_]{0,62}")
_RETRY_SECONDS = 15.0


@dataclass
class DatabaseUrl:
    """The parts of a server's URL."""

    scheme: str
    user: str
    address: str  # as written, like `path`
    path: str
    options: dict[str, str]
    secrets: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, scheme: str, text: str) -> "DatabaseUrl":
        url = _URL.fullmatch(text)
        # An "@" further on means that a "/" or "?" in the password has cut it in two.
        if not url or "\0" in unquote(text) or "@" in text[url.end("address") :]:
            raise malformed(scheme)
        try:
            pairs = dict(parse_qsl((url["query"] or "").replace("+", "%2B"), True, strict_parsing=True))
        except ValueError:
            raise malformed(scheme) from None
        if not _ADDRESS.fullmatch(url["address"]):
            raise malformed(scheme)
        secrets = {name: pairs.pop(name) for name in list(pairs) if _SECRET.search(name)}
        if url["password"]:
            secrets["password"] = unquote(url["password"])
        return cls(scheme, unquote(url["user"] or ""), url["address"], url["path"], pairs, secrets)

    @property
    def base(self) -> str:
        user = quote(self.user, safe="") + "@" if self.user else ""
        return f"{self.scheme}://{user}{self.address}{self.path}"

    @property
    def printable(self) -> str:
        query = urlencode(self.options, safe="/", quote_via=quote)
        return f"{self.base}?{query}" if query else self.base

    @property
    def retry_seconds(self) -> float:
        return self.seconds("retry_seconds", _RETRY_SECONDS)

    def seconds(self, option: str, default: float) -> float:
        text = self.options.get(option, str(default))
        if not re.fullmatch(r"[0-9]{1,5}(\.[0-9]+)?", text):
            raise WorkspaceError(f"{option} in the workspace's URL must be a number, 0 or more.")
        return float(text)


def identifier(role: str, name: str) -> str:
    """A name that is safe to put in SQL."""
    if not _IDENTIFIER.fullmatch(name):
        raise WorkspaceError(f"The {role} in the workspace's URL must be up to 63 of a-z, 0-9 and _, no digit first.")
    return name


def malformed(scheme: str) -> WorkspaceError:
    return WorkspaceError(
        f"Cannot read this {scheme}:// URL, which is not shown as it may hold a password. Check its host, port and "
        "options, and percent-encode any of @ / ? & in a password or an option."
    )
