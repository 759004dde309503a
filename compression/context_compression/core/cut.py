"""A cut: everything in which the request differs from the history. It is stored, so it is a format."""

from __future__ import annotations

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

CUT_FORMAT = 2

EditKind = Literal["offload", "truncate", "summary", "last_resort", "window", "retrieval"]
FileAction = Literal["created", "changed", "read"]


class _Record(BaseModel):
    """A part of a cut. It never changes once it is made."""

    model_config = ConfigDict(frozen=True)


class Edit(_Record):
    """How one message is shown. Replacements are spelled out, so a request never depends on our version."""

    text: str | None = None
    args: dict[int, Any] = {}
    """New arguments, by the call's position in the message."""
    without_media: bool = False
    moved_media: tuple[int, ...] = ()
    """The positions of some media that are left out, and `media_pointer` what is shown for them."""
    media_pointer: str = ""
    without_thinking: bool = False
    without_later_thinking: bool = False
    """Only the thinking that opens the reply stays."""
    ends_turn: bool = False
    """Its round is followed by two lines that end the model's turn and begin another."""
    recalled: str = ""
    """Archived turns, shown ahead of the message's own text."""
    paths: tuple[str, ...] = ()
    """Where the parts that were taken out are stored."""
    tokens: int = 0
    """The size of the message as shown."""


class UserMessage(_Record):
    """A message from the user (or a system message among them), as a summary carries it."""

    number: int
    role: str
    text: str
    tokens: int
    archive: str
    rules: tuple[str, ...] = ()
    """Its sentences that set a standing rule or state a fact about the user."""
    cut: bool = False
    name: str = ""
    """Who said it, in a chat of several people."""
    about: str = ""
    """The tool call that it answers or rejects."""


class Note(_Record):
    """What the summary model wrote about the messages from `start` up to `end`."""

    start: int
    end: int
    text: str
    state: str = ""
    """Where the work stood then: goal, progress and next step."""
    by_code: bool = False
    """A digest that stands in until the model has read them."""


class Notebook(_Record):
    """All the notes of a conversation, oldest first."""

    notes: tuple[Note, ...] = ()
    read_upto: int = 0
    """Notes are also taken on the recent rounds that stay, so this may lie beyond what the summary covers."""
    read_chain: str = ""
    unread: tuple[tuple[int, int], ...] = ()
    """Stretches before `read_upto` on which the model failed, and which are to be read later."""
    paths: tuple[str, ...] = ()
    """Where the latest notes are stored as they were written."""


class WrittenNotes(_Record):
    """What came of the notes jobs since the last summary."""

    notebook: Notebook = Notebook()
    after: str = ""
    """The archive of that summary."""
    originals: tuple[str, ...] = ()
    """The text of each new note, to be stored, since it may already have been merged."""
    quotations: tuple[str, ...] = ()
    """What the model says are the user's standing rules."""
    fallback: str | None = None
    """Why some messages have only a digest made by code."""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of the input that the provider says it read from its cache."""


class Kept(_Record):
    """A text that the agent works by, such as a skill. It has no `text` if there was no room for it."""

    source: str
    at: int
    text: str
    tokens: int


class Excerpt(_Record):
    """A part of a file that the agent is editing. `focus` is where in `text` its latest edit began."""

    path: str
    text: str
    focus: int = 0
    written_at: int = 0
    """The message that last wrote the file, for when that message has been pruned."""


class Attachments(_Record):
    """The media of the user's message `number`."""

    number: int = 0
    blocks: tuple[Any, ...] = ()

    def with_only(self, blocks: list[Any]) -> Attachments:
        return Attachments(number=self.number, blocks=tuple(blocks)) if blocks else Attachments()


class Summary(_Record):
    """What stands for the archived messages: `text`, and the parts from which the next one is made."""

    covers: int
    """How many of the conversation's messages it stands for."""
    chain: str
    archive: str
    number: int
    said: tuple[UserMessage, ...]
    said_count: int
    files: tuple[tuple[str, FileAction], ...]
    notebook: Notebook = Notebook()
    kept: tuple[Kept, ...] = ()
    working_set: tuple[Excerpt, ...] = ()
    attachments: Attachments = Attachments()
    text: str = ""
    silent: bool = False
    """A chat's bare window sends nothing in the place of what it has archived."""

    @property
    def read_upto(self) -> int:
        """The summary depends on the messages before this index."""
        return max(self.covers, self.notebook.read_upto)

    @property
    def read_chain(self) -> str:
        return self.notebook.read_chain if self.read_upto > self.covers else self.chain

    def without_claim_on_later_messages(self) -> Summary:
        """The same, holding whatever follows the messages that it covers. Those will be read again."""
        notebook = self.notebook.model_copy(update={"read_upto": 0, "read_chain": ""})
        return self.model_copy(update={"notebook": notebook})


class NameGroup(_Record):
    """The names that were last met in one file or tool."""

    source: str
    pointer: str = ""
    names: tuple[str, ...]


class Ledger(_Record):
    """The list of names that have left the context."""

    groups: tuple[NameGroup, ...] = ()
    text: str = ""
    tokens: int = 0
    at: int | None = None
    """None: it follows the summary. In format 1 it could follow a result instead."""


class Cut(_Record):
    """A summary, edits by message index, and a list of names."""

    format: int = CUT_FORMAT
    serial: int = 0
    """Grows with each cut of a conversation."""
    upto: int = 0
    """The cut depends on the messages before this index alone."""
    chain: str = ""
    """The hash of those messages."""
    made_at: int = 0
    """The length of the history when it was made."""
    made_for: str = ""
    """The hash of that history."""
    model: str = ""
    """The model that it was made to fit, and `window` that model's window."""
    window: int = 0
    requested: bool = False
    """Made by `compact`, perhaps at a pause, so it holds even if the last message is then edited."""
    summary: Summary | None = None
    edits: dict[int, Edit] = {}
    ledger: Ledger = Ledger()
    early: WrittenNotes | None = None
    """Set only in a file that holds no cut yet, but notes for the next."""

    def summary_alone(self) -> Cut:
        """What pruned state keeps of the cut: no edits, and the ledger only if it is part of the summary."""
        return self.model_copy(update={"edits": {}, "ledger": self.ledger if self.ledger.at is None else Ledger()})

    @property
    def first_shown(self) -> int:
        return self.summary.covers if self.summary else 0

    @property
    def sent_summary(self) -> Summary | None:
        return None if self.summary is None or self.summary.silent else self.summary
