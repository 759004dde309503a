"""Where cuts are kept: whole in the workspace, and in brief in the metadata of the reply that followed."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from pydantic import ValidationError

from context_compression.core.cut import CUT_FORMAT, Cut
from context_compression.core.history import History
from context_compression.core.messages import mark_of
from context_compression.errors import ArchiveError
from context_compression.sessions.formats import check_format, dump_record, parse_record, read_stored
from workspace_fs import Workspace
from workspace_fs.paths import CACHE, content_name

CUTS = f"{CACHE}/cuts"

logger = logging.getLogger("context_compression")


class StoredCut(NamedTuple):
    cut: Cut
    path: str | None = None


def cut_file(cut: Cut, folder: str) -> tuple[str, str]:
    """A path and a text. The name says which history it suits, so finding one needs no file to be opened."""
    text = dump_record(cut.model_dump(exclude_defaults=True) | {"format": cut.format})
    return f"{CUTS}/{folder}/{cut.serial}-{cut.upto}-{cut.chain}{_ending(text)}", text


def read_cut(workspace: Workspace, path: str) -> Cut:
    text = read_stored(workspace, path)
    cut = parse_cut(parse_record(text, path, CUT_FORMAT), path)
    if not path.endswith(_ending(text)):
        raise ArchiveError(f"{path} is corrupt: its content does not match the hash in its name.")
    return cut


def _ending(text: str) -> str:
    return f"-{content_name('cut', text)}.json"


def parse_cut(record: Any, name: str) -> Cut:
    try:
        return Cut.model_validate(check_format(record, CUT_FORMAT, name))
    except ValidationError as error:
        raise ArchiveError(f"{name} is corrupt: {error.errors()[0]['msg']}.") from None


def find_cuts(workspace: Workspace, folder: str, history: History, after: int) -> Iterator[StoredCut]:
    """The cuts past serial `after` that suit an opening of `history`, latest first."""
    suitable = []
    for file in workspace.list(f"{CUTS}/{folder}"):
        serial, upto, chain = [*file.path.rpartition("/")[2].split("-"), "", ""][:3]
        if serial.isdecimal() and upto.isdecimal() and int(serial) > after and history.chain(int(upto)) == chain:
            suitable.append((int(serial), int(upto), file.path))
    for *_, path in sorted(suitable, reverse=True):
        try:
            yield StoredCut(read_cut(workspace, path), path)
        except ArchiveError as error:
            logger.warning("%s It is ignored.", error)


def cut_mark(stored: StoredCut, *, with_ledger: bool = False) -> dict[str, Any]:
    """What outlives a lost workspace: the summary, which was paid for. The edits can be made again."""
    left_out = {"edits"} if with_ledger else {"edits", "ledger"}
    brief = stored.cut.model_dump(exclude=left_out, exclude_defaults=True)
    return {"format": CUT_FORMAT, "path": stored.path, "cut": _plain(brief)}


def marked_cut(mark: dict[str, Any], name: str = "The compression record in a message's metadata") -> StoredCut:
    check_format(mark, CUT_FORMAT, name)
    brief, path = mark.get("cut"), mark.get("path")
    cut = parse_cut({**brief, "format": mark["format"]} if isinstance(brief, dict) else None, name)
    return StoredCut(cut, path if isinstance(path, str) else None)


def mark_name(message: BaseMessage) -> str:
    return f"The compression record in the metadata of message {message.id}"


def has_cut_mark(message: BaseMessage) -> bool:
    return "cut" in mark_of(message)


def _plain(value: Any) -> Any:
    """Lists for tuples, as a checkpoint would give them back."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
