"""A model made of rules. Like a real one it has no memory: each reply follows from the request alone."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage

from context_compression.cli.survey.sources import NO_MORE_FILES
from context_compression.core.messages import calls_of, text_of
from context_compression.replay.models import OfflineModel

FINDINGS = "/workspace/findings/"
_POINTER = r"/workspace/\.cache/tool_results/[^\s\"'`]+?\.txt"
_REMINDER = re.compile(rf"Before I finish I will check line (\d+) of ({_POINTER})")
_FINISHED = re.compile(r"I have surveyed `([^`\n]+)`")
_MATCH = re.compile(r"^(\d+): (.+)$", re.MULTILINE)
_TRUNCATED = "Some of my older findings are now shown as pointers."
_ASKS_FOR_NOTES = "reply with notes alone"
_ARCHIVE = "/workspace/.cache/session_history/"
_SHEET = ".review-"
_LINES_PER_SHEET = 4
_QUESTIONS = (
    "Does its name say what it is for, to a reader who has not seen the rest of the file?",
    "Is it documented, and does the documentation still describe what it does today?",
    "What does it take for granted about its input, and who makes sure of that?",
    "What happens when the input is empty, very large, or of the wrong kind?",
    "Which errors can come of it, and do their messages name the cause?",
    "Does it change anything that its callers would not expect it to change?",
    "Does anything else in this file or its neighbours already do the same job?",
    "Who depends on it, and what would break for them if it were removed?",
    "Is it still right when two threads or processes reach it at the same time?",
    "How does its cost grow with the size of its input, and has that been measured?",
    "Which test would fail if it were wrong, and does that test run on every change?",
    "Could it be made shorter or plainer without changing what it does?",
)


class ScriptedSurveyor(OfflineModel):
    """Lists, reads, searches and writes findings until it has seen layers 2 and 3 act, then recalls a line."""

    def reply(self, messages: list[BaseMessage], tools: Sequence[Any]) -> AIMessage:
        if not tools or asks_for_notes(messages):
            return _summarise(messages)
        last = next((m for m in reversed(messages) if isinstance(m, AIMessage) and m.tool_calls), None)
        if last is None:
            return _call("I will see which files there are.", "list_sources")
        name, args = last.tool_calls[0]["name"], last.tool_calls[0]["args"]
        result = text_of(messages[-1])
        if name == "list_sources":
            return _wrap_up(messages) if result == NO_MORE_FILES else _read(result.split("\n")[0])
        if name == "read_source":
            return _search(args["path"], result)
        if name == "search_source":
            return _write_findings(args["path"], result, messages)
        if name == "write_file":
            path = args["path"].removeprefix(FINDINGS).removesuffix(".md").partition(_SHEET)[0]
            return _next_sheet(path, messages) or _move_on(path, messages)
        return AIMessage("I have read the line back from storage. The survey is done.")


def asks_for_notes(messages: Sequence[BaseMessage]) -> bool:
    """Whether a request is layer 3's, which adds a message to the agent's own."""
    return isinstance(messages[-1], HumanMessage) and _ASKS_FOR_NOTES in text_of(messages[-1])


def _call(prose: str, name: str, **args: Any) -> AIMessage:
    return AIMessage(prose, tool_calls=[{"name": name, "args": args, "id": f"call_{uuid4().hex[:8]}"}])


def _read(path: str) -> AIMessage:
    return _call(f"Next is {path}. I will read all of it.", "read_source", path=path)


def _search(path: str, shown: str) -> AIMessage:
    words = [word for word, _ in Counter(re.findall(r"[^\W\d_]{4,20}", shown)).most_common(12)]
    if re.search(_POINTER, shown):
        prose, text = f"I was shown only a preview of {path}, so I will search it for its outline.", ""
    else:
        prose, text = f"The commonest words in {path} are {', '.join(words)}.", "".join(words[:1])
    return _call(prose, "search_source", path=path, text="def " if path.endswith(".py") else text)


def _write_findings(path: str, found: str, messages: list[BaseMessage]) -> AIMessage:
    matches = _MATCH.findall(found)
    prose = [f"I have surveyed `{path}`, and these lines stand out."]
    prose += [f"Line {number} reads: {line}" for number, line in matches[:4]]
    results = [text_of(message) for message in messages if isinstance(message, ToolMessage)]
    pointer = re.search(_POINTER, results[-2]) if len(results) > 1 else None
    if pointer and not _reminder(messages):
        line = matches[-1][0] if matches else 1
        prose.insert(0, f"Before I finish I will check line {line} of {pointer[0]}")
    findings = "\n".join([f"# {path}", "", *(f"- line {number}: `{line}`" for number, line in matches)])
    return _call("\n".join(prose), "write_file", path=f"{FINDINGS}{path}.md", content=findings)


def _next_sheet(path: str, messages: list[BaseMessage]) -> AIMessage | None:
    """Review sheets for the first file. They are a stretch of writes, which layer 2 can hold by itself."""
    calls = [call for message in messages for call in calls_of(message)]
    if _ARCHIVE in _own_words(messages) or _sees_pointers(messages) or any("after" in c.args for c in calls):
        return None
    found = next(
        text_of(m) for before, m in pairwise(messages) if "search_source" in (c.name for c in calls_of(before))
    )
    written = sum(_SHEET in call.args.get("path", "") for call in calls)
    lines = [f"# Review of {path}"]
    for number, line in _MATCH.findall(found)[written * _LINES_PER_SHEET :][:_LINES_PER_SHEET]:
        lines += ["", f"## Line {number}: `{line}`", *(f"- [ ] Line {number}: {question}" for question in _QUESTIONS)]
    if len(lines) == 1:
        return None
    sheet = f"{FINDINGS}{path}{_SHEET}{written + 1}.md"
    return _call("I will write a review sheet.", "write_file", path=sheet, content="\n".join(lines))


def _sees_pointers(messages: list[BaseMessage]) -> bool:
    calls = (call for message in messages for call in calls_of(message))
    return any(call.name == "write_file" and not call.args["content"].startswith("# ") for call in calls)


def _move_on(path: str, messages: list[BaseMessage]) -> AIMessage:
    said = _own_words(messages)
    if _TRUNCATED in said and _ARCHIVE in said:
        return _wrap_up(messages)
    prose = _TRUNCATED if _sees_pointers(messages) and _TRUNCATED not in said else "On to the next file."
    return _call(prose, "list_sources", after=path)


def _wrap_up(messages: list[BaseMessage]) -> AIMessage:
    if reminder := _reminder(messages):
        prose = "Now the line that I meant to check, which is not in my context."
        return _call(prose, "recall_read", path=reminder[2], offset=int(reminder[1]) - 1, limit=1)
    return AIMessage("The survey is done.")


def _reminder(messages: list[BaseMessage]) -> re.Match[str] | None:
    return _REMINDER.search(_own_words(messages))


def _own_words(messages: list[BaseMessage]) -> str:
    """The model's prose and the summary of it."""
    return "\n".join(text_of(message) for message in messages if not isinstance(message, ToolMessage))


def _summarise(messages: list[BaseMessage]) -> AIMessage:
    said = _own_words(messages)
    surveyed = ", ".join(dict.fromkeys(_FINISHED.findall(said)))
    reminder = _REMINDER.search(said)
    lines = ["## Learnt", f"- {_TRUNCATED}"] if _TRUNCATED in said else []
    lines += ["## Changed", f"- Read, searched and wrote findings on {surveyed}."] if surveyed else []
    lines += ["## State", "Goal: Survey the files and keep a page of findings on each."]
    return AIMessage("\n".join([*lines, f"Next step: {reminder[0] if reminder else 'Finish the current file.'}"]))
