"""The page: its assets and a session's data, inlined under a policy that lets nothing else run or load."""

from __future__ import annotations

import base64
import hashlib
from importlib.resources import files
from string import Template

from context_compression.sessions.formats import dump_record
from context_compression.sessions.reader import Session
from context_compression.viewer.data import session_data

# They share one scope, in this order.
_SCRIPTS = (
    "dom.js",
    "session.js",
    "address.js",
    "chart.js",
    "messages.js",
    "panels.js",
    "search.js",
    "results.js",
    "overview.js",
    "app.js",
)


def render_page(session: Session) -> str:
    style, script = _asset("viewer.css"), "\n".join(map(_asset, _SCRIPTS))
    policy = (
        f"default-src 'none'; style-src {_allowed(style)}; script-src {_allowed(script)}; "
        "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )
    # With no "<" in it, no text can close its element or open a comment.
    data = dump_record(session_data(session)).replace("<", "\\u003c")
    return Template(_asset("page.html")).substitute(policy=policy, style=style, script=script, data=data)


def _asset(name: str) -> str:
    return (files("context_compression.viewer") / "assets" / name).read_text("utf-8")


def _allowed(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
