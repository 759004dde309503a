"""What is remembered of a conversation between calls. All of it can be rebuilt from messages and workspace."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage

from context_compression.core.cut import Cut, Summary
from context_compression.core.history import History
from context_compression.core.messages import digest, mark_of, role_of
from context_compression.core.names import NameIndex
from context_compression.core.sizes import bytes_held
from context_compression.core.tokens import TokenCounter
from context_compression.core.view import View
from context_compression.engine.clock import current_clock
from context_compression.engine.early_notes import EarlyNotes
from context_compression.engine.journal import Journal, warn_of_missing_files
from context_compression.engine.media_room import MediaRoom
from context_compression.engine.recent import Recent
from context_compression.engine.redaction import Redactor
from context_compression.engine.usage import Usage
from context_compression.errors import ArchiveError
from context_compression.sessions.archive import check_archived, read_archive
from context_compression.sessions.cuts import StoredCut, has_cut_mark, mark_name, marked_cut, read_cut
from context_compression.sessions.erasure import tell_of_erasures
from workspace_fs import Workspace, WorkspaceError
from workspace_fs.areas import Lease

_MOST_CONVERSATIONS = 512
_MOST_BYTES = 128_000_000
_VOIDED_IN_A_ROW = 3

logger = logging.getLogger("context_compression")


class Conversation:
    """One conversation's history, the cut that it is seen through, and what has been learnt about it."""

    def __init__(self, workspace: Workspace, thread: str | None, counter: TokenCounter, redactor: Redactor) -> None:
        self.workspace = workspace = Lease(workspace, thread)
        self.redactor = redactor
        # Seeded by thread, so that a cut never suits another thread, where its pointers would not open.
        self._seed = digest("" if thread is None else f"thread {thread}")
        self.history = History(counter, self._seed)
        self.journal = Journal(workspace, thread, self.history)
        self.base = StoredCut(Cut())
        """The summary that stands for pruned messages, if there is one. No cut can go back beyond it."""
        self.stored = self.base
        self.view = View(self.history, self.cut)
        self.marked: str | None = None
        """The path of the latest cut that the messages carry."""
        self.unstored: Summary | None = None
        """A summary that was paid for but is not in use: its files are lost, or could not be written."""
        self.names = NameIndex()
        self._archives: list[str] = []
        self.usage = Usage(self.history)
        self._voided = 0
        self._overlooked: list[BaseMessage] | None = None
        """The request's messages, if the history differs from them in what is archived."""
        self.ceilings: dict[Any, int] = {}
        """By model, the most tokens that its refusals leave room for."""
        self.media = MediaRoom()
        self.model_key: object = None
        self.prompt: object = None
        """The system prompt and the tools of the latest reply that this process got."""
        self.largest_window = 0
        self.early = EarlyNotes(workspace, self.history, redactor)
        self.previous_call: Any = None
        """The `Cutter` of the latest call, for as long as notes may be asked for in its request."""
        self.previous_call_bytes = 0
        """What that call keeps alive beside the history."""
        self.replied_at: float | None = None
        """When this process last had a reply."""
        self.is_trimmed = False
        """Whether old messages were removed in the latest turn."""
        self.missed_calls = False
        """Whether the latest messages have replies that came to another process."""

    @property
    def cut(self) -> Cut:
        return self.stored.cut

    def size(self) -> int:
        """About how many bytes it keeps alive."""
        attached = self.cut.summary.attachments.blocks if self.cut.summary else ()
        call = self.previous_call_bytes if self.previous_call else 0
        return self.history.size + call + (bytes_held(attached) if attached else 0)

    def use(self, stored: StoredCut) -> None:
        if self._overlooked and stored.cut.first_shown < self.cut.first_shown:
            # What comes back into sight must be as outer middleware has made it: it may have redacted it.
            messages, self._overlooked = self._overlooked, None
            self._forget_from(self.history.follow(messages, self.history.start))
            stored = stored if self.matches_history(stored.cut) else self.base
        self.stored = stored
        self.view = View(self.history, stored.cut)

    def follow(
        self, messages: list[BaseMessage], base: StoredCut | None, is_rewritten: Callable[[BaseMessage], bool]
    ) -> None:
        """Catch up with the request's messages, which may have grown, been pruned, or taken another path."""
        history, cut, self._overlooked = self.history, self.cut, None

        def is_ignorable(index: int, message: BaseMessage) -> bool:
            """Outer middleware has changed what is already archived, which is no reason to pay for a summary."""
            if (
                ignorable := index < cut.first_shown
                and role_of(message) in ("assistant", "tool")
                and is_rewritten(message)
            ):
                self._overlooked = messages
            return ignorable

        moved = self._rebase(base or StoredCut(Cut()))
        known, reloads = history.end, history.reloads
        changed = history.follow(messages, cut.first_shown, is_ignorable)
        self._watch_for_waste(changed < min(known, cut.first_shown))
        if cut.summary and cut.first_shown <= changed < min(cut.summary.read_upto, history.end):
            # The notes were taken on this message too, but outer middleware clearing it is no reason to pay again.
            is_cleared = role_of(history[changed]) != "user" and is_rewritten(history[changed])
            self.unstored = cut.summary.without_claim_on_later_messages() if is_cleared else self.unstored
        self.missed_calls = any(
            role_of(message) == "assistant"
            for message in history.between(max(changed, known, history.start), history.end)
        )
        forked = moved or changed < known
        if forked:
            self._forget_from(changed, moved=moved)
        found = self._latest_marked(history.start if forked else changed)
        if found or forked:
            self.marked = (found or self.base).path
            self._load(found or self.base)
        elif history.reloads != reloads:
            self.use(self.stored)

    def _watch_for_waste(self, is_void: bool) -> None:
        self._voided = self._voided + 1 if is_void else 0
        if self._voided == _VOIDED_IN_A_ROW:
            logger.warning(
                "An old message changes on every call, so each call pays for a new summary. Put changing text in "
                "the system prompt, or at the start or the end of the messages."
            )

    def _forget_from(self, index: int, *, moved: bool = False) -> None:
        self.previous_call = None  # with no thread id, that branch may be another user's
        self.journal.rewind(index)
        self.usage.rewind(index)
        if moved or index < self.names.read_upto:
            self.names = NameIndex(self.history.start, self.base.cut.ledger.groups)

    def _rebase(self, base: StoredCut) -> bool:
        """Returns whether this left the path that the history was on."""
        if base.path == self.base.path:
            return False
        self.base, summary = base, base.cut.summary
        start, seed = (summary.covers, summary.chain) if summary else (0, self._seed)
        return not (self.history.restart_at(start, seed) and self.cut.first_shown >= start)

    def has_been_idle(self, seconds: float | None) -> bool:
        """Whether the last reply, to this process or another, is over `seconds` old."""
        if seconds is None:
            return False
        since, replied_at = current_clock().now() - seconds, self.replied_at
        if self.missed_calls and self.journal.session and (replied_at or 0) < since:
            last = self.journal.log.last_call(self.journal.session)
            replied_at = last[0] if last else None
        return replied_at is not None and replied_at < since

    def is_resumed(self) -> bool:
        """Whether the request begins a turn, or follows a reply that came to another process."""
        history = self.history
        return self.missed_calls or (
            history.own_end > history.start and role_of(history[history.own_end - 1]) != "tool"
        )

    def removable_tokens(self) -> int:
        """The most that a new summary could take out of the request."""
        edits, shown = self.cut.edits, range(self.cut.first_shown, self.history.seen_upto())
        return sum(edits[index].tokens if index in edits else self.history.tokens(index) for index in shown)

    def go_back_to(self, is_wanted: Callable[[Cut], bool]) -> None:
        """Use the latest such cut that the messages carry, or none."""
        self._load(self._latest_marked(self.history.start, is_wanted) or self.base)

    def message_reader(self) -> Callable[[int, int], list[BaseMessage]]:
        """Gives any stretch of the history as it is now, from any thread. Pruned messages come from the archives."""
        workspace, summary, first = self.workspace, self.base.cut.summary, self.history.start
        at_hand = self.history.between(first, self.history.end)

        def read(start: int, end: int) -> list[BaseMessage]:
            pruned: list[BaseMessage] = []
            path = summary.archive if summary and start < first else None
            while path:
                archive = read_archive(workspace, path)
                pruned[:0] = archive.messages[max(start - archive.start, 0) : max(end - archive.start, 0)]
                path = archive.previous if archive.start > start else None
            return [*self.redactor.messages(pruned), *at_hand[max(start - first, 0) : max(end - first, 0)]]

        return read

    def _latest_marked(self, start: int, is_wanted: Callable[[Cut], bool] = lambda cut: True) -> StoredCut | None:
        for index in reversed(range(start, self.history.end)):
            message = self.history[index]
            if not (isinstance(message, AIMessage) and has_cut_mark(message)):
                continue
            try:
                stored = marked_cut(mark_of(message), mark_name(message))
            except ArchiveError as error:
                logger.warning("%s It is ignored.", error)
                continue
            if stored.cut.serial <= self.base.cut.serial:
                return None
            if self.matches_history(stored.cut) and is_wanted(stored.cut):
                return stored
        return None

    def matches_history(self, cut: Cut) -> bool:
        return self.history.chain(cut.upto) == cut.chain and self.history.start <= cut.first_shown <= cut.upto

    def _load(self, brief: StoredCut) -> None:
        """Load the full cut that a message's metadata points to."""
        if brief.path is None:
            self.use(self.base)
        elif brief.path == self.stored.path and self.matches_history(self.cut):
            self.use(self.stored)
        else:
            try:
                cut = self.redactor.record(read_cut(self.workspace, brief.path))
                self.use(StoredCut(cut, brief.path) if self.matches_history(cut) else self.base)
            except (ArchiveError, WorkspaceError) as error:
                self.orphan(self.redactor.cut(brief), error)

    def check_workspace(self) -> None:
        """Notice a workspace that was emptied under a running process."""
        path = self.stored.path
        try:
            if path and self.stored is not self.base and not self.workspace.exists(path):
                self.orphan(self.stored, f"{path} is missing from {self.workspace.location}.")
        except WorkspaceError as error:
            logger.warning("%s", error)

    def check_archives(self) -> None:
        """Raise unless what the summary stands for is stored exactly as the history has it."""
        history, summary = self.history, self.cut.summary
        if summary:
            check_archived(self.workspace, summary.archive, history.between(history.start, summary.covers))

    def archives(self, latest: str) -> list[str]:
        """The archives that end at `latest`, oldest first, back to any that is lost. Each is opened once."""
        new: list[str] = []
        known, path = self._archives, cast("str | None", latest)
        while path and path not in known:
            try:
                previous = read_archive(self.workspace, path).previous
            except ArchiveError as error:
                if not new:
                    raise
                logger.warning("%s Only later messages can be recalled.", error)
                path = None
            else:
                new.append(path)
                path = previous
        self._archives = known[: known.index(path) + 1 if path else 0] + new[::-1]
        return self._archives

    def orphan(self, stored: StoredCut, cause: object) -> None:
        """Give up a cut whose files cannot be relied on, but not what was paid for."""
        logger.warning("%s Whatever the messages still hold will be stored again.", cause)
        with suppress(WorkspaceError):
            if stored.path and not self.workspace.exists(stored.path):
                warn_of_missing_files(self.workspace.location)
        self.use(self.base)
        self.keep_for_later(stored.cut.summary)
        self.journal.forget()

    def keep_for_later(self, summary: Summary | None) -> None:
        kept = self.reusable_summary()
        if summary and self._can_reuse(summary) and (kept is None or summary.covers >= kept.covers):
            self.unstored = summary

    def reusable_summary(self) -> Summary | None:
        return self.unstored if self.unstored and self._can_reuse(self.unstored) else None

    def _can_reuse(self, summary: Summary) -> bool:
        history = self.history
        if summary.covers <= self.cut.first_shown or history.chain(summary.read_upto) != summary.read_chain:
            return False
        return summary.covers < history.end or role_of(history[history.end - 1]) != "user"


class Conversations:
    """A cache that is bounded in bytes. A model call takes its conversation out, so two calls never share one."""

    def __init__(self) -> None:
        self._kept: Recent[tuple[str | None, str], Conversation] = Recent(_MOST_CONVERSATIONS, _MOST_BYTES)
        tell_of_erasures(self)

    def drop_erased(self) -> None:
        self._kept.drop_where(lambda conversation: conversation.workspace.has_ended)

    def take(self, thread: str | None, session: str | None) -> Conversation | None:
        return self._kept.pop((thread, session)) if session else None

    def peek(self, thread: str | None, session: object) -> Conversation | None:
        """To read only: a call may take it at any time."""
        return self._kept.get((thread, str(session)))

    def session_with(self, thread: str | None, ids: set[str]) -> str | None:
        """The thread's session that has all the messages with these ids."""
        for (owner, session), conversation in self._kept.newest_first():
            history = conversation.history
            if owner == thread and ids <= {message.id for message in history.between(history.start, history.end)}:
                return session
        return None

    def put(self, thread: str | None, session: str, conversation: Conversation) -> None:
        if not conversation.workspace.has_ended:
            self._kept.put((thread, session), conversation, conversation.size())
        if conversation.workspace.has_ended:  # it may have been erased just now
            self.drop_erased()
