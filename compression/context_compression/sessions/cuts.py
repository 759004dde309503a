"""Where cuts are kept: whole in the workspace, and in brief in the metadata of the reply that followed."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, ValidationError

from context_compression.core.cut import CUT_FORMAT, Cut, WrittenNotes
from context_compression.core.history import History
from context_compression.core.messages import mark_of, other_blocks
from context_compression.errors import ArchiveError
from context_compression.sessions.formats import check_format, dump_record, parse_record, read_stored
from workspace_fs import Workspace
from workspace_fs.paths import CACHE, content_name

CUTS = f"{CACHE}/cuts"

logger = logging.getLogger("context_compression")


class StoredCut(NamedTuple):
    """A cut, and its file if it has one."""

    cut: Cut
    path: str | None = None


def cut_file(cut: Cut, folder: str) -> tuple[str, str]:
    """A path and a text. The name says which history it suits, so finding one needs no file to be opened."""
    text = dump_record(cut.model_dump(exclude_defaults=True) | {"format": cut.format}, separators=(",", ":"))
    return f"{CUTS}/{folder}/{cut.serial}-{cut.upto}-{cut.chain}{_ending(text)}", text


def early_notes_file(written: WrittenNotes, folder: str) -> tuple[str, str]:
    """It is filed with the cuts under serial 0, which no cut has."""
    return cut_file(Cut(upto=written.notebook.read_upto, chain=written.notebook.read_chain, early=written), folder)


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
        record = check_format(record, CUT_FORMAT, name)
        return Cut.model_validate(_from_format_1(record) if record["format"] == 1 else record)
    except ValidationError as error:
        raise ArchiveError(f"{name} is corrupt: {error.errors()[0]['msg']}.") from None


class _Format1Notes(BaseModel):
    """The one set of notes that each summary rewrote."""

    goal: str = ""
    progress: tuple[str, ...] = ()
    decisions: tuple[str, ...] = ()
    open_errors: tuple[str, ...] = ()
    remarks: str = ""
    next_step: str = ""


def _from_format_1(record: dict[str, Any]) -> dict[str, Any]:
    """Its notes become the first note. What the model is sent stays as it was until the next summary."""
    summary: Any = record.get("summary")
    match summary:
        case {"covers": covers, "notes": dict(fields), "said": list(said)}:
            old = _Format1Notes.model_validate(fields)
        case _:
            return record
    lists = {"Progress": old.progress, "Decided": old.decisions, "Open errors": old.open_errors}
    lines = [old.remarks, *(f"## {title}\n- " + "\n- ".join(items) for title, items in lists.items() if items)]
    state = f"## State\nGoal: {old.goal}\nNext step: {old.next_step}" if old.goal or old.next_step else ""
    note = {"start": 0, "end": covers, "text": "\n".join(filter(None, lines)), "state": state}
    # It took every role that it did not know for the system's.
    roles = {"user": "user", "human": "user", "system": "system", "developer": "system"}
    said = [
        {**item, "role": roles[role]}
        for item in said
        if isinstance(item, dict) and (role := str(item.get("role"))) in roles
    ]
    notebook = {"notes": [note] if note["text"] or state else []}
    return {**record, "summary": {**summary, "said": said, "notebook": notebook}}


def find_cuts(workspace: Workspace, folder: str, history: History, after: int) -> Iterator[StoredCut]:
    """The cuts past serial `after` that match an opening of `history`, latest first."""
    return _find(workspace, folder, history, lambda serial, upto: serial > after)


def find_early_notes(workspace: Workspace, folder: str, history: History, after: int) -> Iterator[WrittenNotes]:
    """The notes that reach past message `after` of `history`, furthest first."""
    found = _find(workspace, folder, history, lambda serial, upto: serial == 0 and upto > after)
    return (cut.early for cut, _ in found if cut.early)


def _find(
    workspace: Workspace, folder: str, history: History, is_wanted: Callable[[int, int], bool]
) -> Iterator[StoredCut]:
    suitable = []
    for file in workspace.list(f"{CUTS}/{folder}"):
        serial, upto, chain = [*file.path.rpartition("/")[2].split("-"), "", ""][:3]
        is_named = serial.isdecimal() and upto.isdecimal()
        if is_named and is_wanted(int(serial), int(upto)) and history.chain(int(upto)) == chain:
            suitable.append((int(serial), int(upto), file.path))
    for *_, path in sorted(suitable, reverse=True):
        try:
            yield StoredCut(read_cut(workspace, path), path)
        except ArchiveError as error:
            logger.warning("%s It is ignored.", error)


def cut_mark(stored: StoredCut, *, with_ledger: bool = False) -> dict[str, Any]:
    """What outlives a lost workspace: the summary, which was paid for. The edits can be made again."""
    # Attachments would be in state twice.
    left_out: Any = {"edits": True, "summary": {"attachments": {"blocks"}}} | ({} if with_ledger else {"ledger": True})
    brief = stored.cut.model_dump(exclude=left_out, exclude_defaults=True)
    return {"format": CUT_FORMAT, "path": stored.path, "cut": _plain(brief)}


def marked_cut(mark: dict[str, Any], name: str = "The compression record in a message's metadata") -> StoredCut:
    check_format(mark, CUT_FORMAT, name)
    brief, path = mark.get("cut"), mark.get("path")
    cut = parse_cut({**brief, "format": mark["format"]} if isinstance(brief, dict) else None, name)
    return StoredCut(cut, path if isinstance(path, str) else None)


def with_attachments(stored: StoredCut, message: BaseMessage | None) -> StoredCut:
    """The record of a pruning summary, with the media that only its `message` holds."""
    summary = stored.cut.summary
    if not (summary and message and (blocks := other_blocks(message))):
        return stored
    attachments = summary.attachments.model_copy(update={"blocks": tuple(blocks)})
    summary = summary.model_copy(update={"attachments": attachments})
    return stored._replace(cut=stored.cut.model_copy(update={"summary": summary}))


def mark_name(message: BaseMessage) -> str:
    return f"The compression record in the metadata of message {message.id}"


def has_cut_mark(message: BaseMessage) -> bool:
    return "cut" in mark_of(message)


def _plain(value: Any) -> Any:
    """Lists for tuples, as a checkpoint would give them back."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
