"""Virtual `/workspace/...` paths, and file names made from content."""

import hashlib
import json
import posixpath
import re

from workspace_fs.errors import BadPathError
from workspace_fs.text import SURROGATES, encode

ROOT = "/workspace"
CACHE_NAME = ".cache"
CACHE = f"{ROOT}/{CACHE_NAME}"
# The only cache folders that a model's tools may open.
STORED_TEXT_DIRS = ("tool_results", "tool_inputs", "messages", "session_history")
EVENTS = f"{CACHE}/events"
THREAD_ID = f"{CACHE}/thread.json"  # for an area that may have no log to say whose it is
THREAD_ID_FORMAT = 1
STORED_PATH = re.compile(rf"{re.escape(CACHE)}/[a-z_]{{1,32}}/[a-z0-9_]{{1,24}}_[0-9a-f]{{16}}\.(?:txt|json)")
MAX_PATH_CHARS = 1024

_STEM_CHARS = 24
_HASH_CHARS = 16
_HASH_SLICE = 1 << 20
_FORBIDDEN = re.compile(rf"[\\\x00-\x1f{SURROGATES}]")


def content_name(stem: str, text: str) -> str:
    """`<readable stem>_<hash of text>`, safe on every file system."""
    digest = hashlib.sha256()
    for start in range(0, len(text), _HASH_SLICE):
        digest.update(encode(text[start : start + _HASH_SLICE]))
    return f"{slug_of(stem) or 'x'}_{digest.hexdigest()[:_HASH_CHARS]}"


def thread_id_record(thread: str) -> str:
    """The text of `THREAD_ID`."""
    return json.dumps({"format": THREAD_ID_FORMAT, "thread": thread})


def slug_of(stem: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", stem.lower()).strip("_")[:_STEM_CHARS].rstrip("_")


def content_path(folder: str, stem: str, text: str, suffix: str = ".txt") -> str:
    """Where `text` belongs in a cache folder. Equal text gets an equal path."""
    return f"{CACHE}/{folder}/{content_name(stem, text)}{suffix}"


def contradicts_name(path: str, data: bytes) -> bool:
    """Whether `path` is named after content other than `data`."""
    if not STORED_PATH.fullmatch(path):
        return False
    return not posixpath.splitext(path)[0].endswith(hashlib.sha256(data).hexdigest()[:_HASH_CHARS])


def normalise(path: str) -> str:
    """The one spelling of a path inside `/workspace`, where relative paths start."""
    if not isinstance(path, str):
        raise TypeError(f"A path in a workspace is a string, not {type(path).__name__}.")
    if len(path) > MAX_PATH_CHARS:
        raise BadPathError(f"The path {path[:60]!r}... is longer than {MAX_PATH_CHARS} characters.")
    if _FORBIDDEN.search(path):
        raise BadPathError(f"The path {path!r} has a backslash or an unprintable character. Separate with /.")
    clean = posixpath.normpath(posixpath.join(ROOT, path))
    if not is_under(clean, ROOT):
        raise BadPathError(f"The path {path!r} is outside {ROOT}.")
    top = clean.removeprefix(ROOT + "/").partition("/")[0]
    if top != CACHE_NAME and looks_like_cache(top):
        raise BadPathError(f"The path {path!r} is reserved: some file systems take it for {CACHE}.")
    return clean


def looks_like_cache(name: str) -> bool:
    """macOS and Windows ignore case; Windows also drops trailing dots, spaces and `:stream`."""
    return name.partition(":")[0].rstrip(". ").casefold() == CACHE_NAME


def is_under(path: str, folder: str) -> bool:
    """Whether a normalised path is `folder` or lies inside it."""
    return path == folder or path.startswith(folder + "/")


def is_stored_text(path: str) -> bool:
    """Whether `path` lies inside one of `STORED_TEXT_DIRS`. A malformed path does not."""
    try:
        return normalise(path).startswith(tuple(f"{CACHE}/{name}/" for name in STORED_TEXT_DIRS))
    except BadPathError:
        return False
