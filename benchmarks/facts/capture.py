"""Replays a session with a real summary model, and keeps the requests that are to be judged."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage

from benchmarks.facts.files import Point, ProbeSet, Request
from benchmarks.facts.text import request_text
from benchmarks.runner import counter
from benchmarks.subjects import SUBJECTS
from context_compression.replay.harness import Replay
from context_compression.replay.labels import counted
from context_compression.sessions.transcripts import Transcript, TranscriptError, read_transcripts


def read_session(probes: ProbeSet) -> Transcript:
    try:
        transcript, *others = read_transcripts(probes.session)
    except TranscriptError as error:
        raise ValueError(f"{probes.session}: {error}") from error
    if others:
        raise ValueError(f"{probes.session} holds more than one session")
    if probes.call > (calls := sum(isinstance(message, AIMessage) for message in transcript.messages)):
        raise ValueError(f"{probes.session} has {counted(calls, 'step')}, but its probes are for step {probes.call}")
    return transcript


def capture(
    key: str, name: str, transcript: Transcript, call: int, *, window: int, model: BaseChatModel, to_end: bool
) -> list[Request]:
    """The request of model call number `call` under the subject `key`, and with `to_end` the last one too."""
    replay, build = Replay(transcript, counter(), rereads=False), SUBJECTS[key].build
    points: dict[Point, int] = {"call": call - 1}
    if to_end:
        points["end"] = len(replay.replies) - 1
    seen: dict[int, tuple[str, int]] = {}
    summariser: Any = None

    def subject(_: BaseChatModel, summary_model: BaseChatModel, window: int) -> Any:
        nonlocal summariser
        summariser = summary_model
        return build(summary_model, window, Path(folder)).middleware if build else []

    def on_request(index: int, messages: list[BaseMessage]) -> None:
        if index in points.values():
            seen[index] = request_text(messages), len(summariser.calls)

    with TemporaryDirectory(prefix="context-compression-") as folder:
        run = replay.run(
            subject,
            window if build else sys.maxsize,
            thread_id="facts",
            on_request=on_request,
            summary_model=model,
            calls=len(replay.replies) if to_end else call,
        )
    requests = []
    for point, index in points.items():
        request = Request(subject=key, session=name, point=point, window=window)
        request.fallbacks = [str(e.event["fallback"]) for e in run.edits if e.call <= index and e.event.get("fallback")]
        if index in seen:
            request.text, request.summary_calls = seen[index]
            request.tokens = run.calls[index].tokens
        else:
            request.error = f"the replay stopped after {counted(len(run.calls), 'step')}: {run.error}"
        requests.append(request)
    return requests
