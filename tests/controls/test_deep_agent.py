"""What works with deepagents' own middleware works with ours: its tools open offloaded results, and it can compact."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from deepagents import FilesystemPermission, create_deep_agent
from deepagents.backends import CompositeBackend, FilesystemBackend, LocalShellBackend, StateBackend, StoreBackend
from deepagents.backends.protocol import ExecuteResponse, FileUploadResponse, WriteResult
from deepagents.backends.sandbox import BaseSandbox
from deepagents.middleware import filesystem, summarization
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from context_compression import compression_middleware, deep_agent_middleware, load_history
from context_compression.middleware import deep_internals
from tests.neighbours.support import assert_complete, drive, on
from tests.support import STORED, Provider, Rig, call, calling, fetch, returning, summarizer, whole

WAYS = pytest.mark.parametrize("how", ["stream", "astream"])
ROWS = "\n".join(json.dumps({"id": n, "status": "paid" if n % 7 else "failed"}) for n in range(3_000))


class Deep:
    """A deep agent that is built anew for each turn, as after a restart."""

    def __init__(self, folder, how, *, tools=(), more=(), options=None, **arguments):
        self.model, self.writer = Provider(window=60_000), summarizer()
        self.workspace, self.how, self.more = folder / "workspace", how, more
        self.options = {"summary_model": self.writer, "background_notes": False, **(options or {})}
        self.arguments = {"tools": [returning(ROWS), fetch, *tools], "checkpointer": InMemorySaver(), **arguments}

    def turn(self, *script, thread="t"):
        self.model.script[:] = script
        middleware = [*self.more, *deep_agent_middleware(self.workspace, **self.options)]
        agent = create_deep_agent(self.model, middleware=middleware, **self.arguments)
        return drive(agent, "Go.", self.how, on(thread))

    def ask(self, name, thread="t", **args):
        return self.turn(calling(name, **args), thread=thread).messages[-2].text


def path_in(pointer):
    return re.match(r"\[offloaded to (.*?): ", pointer)[1]


def disk(folder):
    return FilesystemBackend(root_dir=folder, virtual_mode=True)


def store(folder):
    return StoreBackend(namespace=lambda runtime: ("files",))


BACKENDS = {
    "state": lambda folder: None,
    "disk": disk,
    "store": store,
    "composite": lambda folder: CompositeBackend(disk(folder), {"/kept/": store(folder)}, artifacts_root="/kept/"),
    "shell": lambda folder: LocalShellBackend(root_dir=folder, virtual_mode=True, env={"PATH": "/usr/bin:/bin"}),
}


@WAYS
@pytest.mark.parametrize("kind", BACKENDS)
def test_the_path_in_a_preview_opens_through_the_backend_and_through_recall(kind, how, tmp_path):
    (files := tmp_path / "files").mkdir()
    deep = Deep(tmp_path, how, backend=BACKENDS[kind](files), store=InMemoryStore())
    path = path_in(deep.ask("probe"))
    folder, name = path.rsplit("/", 1)
    assert folder == ("/kept" if kind == "composite" else "") + "/large_tool_results"
    assert any(files.iterdir()) == (kind in ("disk", "shell"))
    calls = [
        call("read_file", file_path=path, offset=2_999),
        call("grep", pattern='"id": 2999', path=folder, output_mode="content"),
        call("recall_read", path=path, offset=2_999),
        call("recall_read", path=f"/workspace/.cache/tool_results/{name}", offset=2_999),
        call("recall_search", query="2999", path=path),
        *([call("execute", command=f"tail -n 1 .{path}")] if kind == "shell" else []),
    ]
    messages = deep.turn(AIMessage("", tool_calls=calls)).messages
    for answer in messages[-1 - len(calls) : -1]:
        assert '{"id": 2999, "status": "paid"}' in answer.text, answer.name
    assert load_history(deep.workspace, messages)[2].content == ROWS


class Sandbox(BaseSandbox):
    """Runs on this machine, so its artifacts must be rooted in the test's folder."""

    id, download_files = "local", None

    def execute(self, command, *, timeout=None):
        done = subprocess.run(command, shell=True, capture_output=True, text=True)
        return ExecuteResponse(done.stdout + done.stderr, done.returncode)

    def upload_files(self, files):
        for path, data in files:
            Path(path).write_bytes(data)
        return [FileUploadResponse(path) for path, _ in files]


@WAYS
def test_a_sandboxs_shell_opens_the_path_as_it_is_shown(how, tmp_path):
    deep = Deep(tmp_path, how, backend=CompositeBackend(Sandbox(), {}, artifacts_root=str(tmp_path)))
    path = path_in(deep.ask("probe"))
    assert Path(path).parent == tmp_path / "large_tool_results"
    assert deep.ask("execute", command=f"grep -c failed {path}").startswith("429\n")


def test_a_pointer_needs_neither_its_copy_nor_its_metadata_and_is_its_threads_own(tmp_path):
    deep = Deep(tmp_path, "stream", backend=disk(tmp_path / "files"))
    messages = deep.turn(calling("probe")).messages
    path = path_in(messages[2].text)
    (tmp_path / "files" / path[1:]).unlink()
    messages[2] = ToolMessage(messages[2].text, tool_call_id=messages[2].tool_call_id)
    assert load_history(deep.workspace, messages)[2].content == ROWS
    assert "not in this conversation's workspace" in deep.ask("recall_read", thread="other", path=path)


@WAYS
def test_many_results_at_once_are_all_copied(how, tmp_path):
    deep = Deep(tmp_path, how, options={"offload_tokens": 200})
    outcome = deep.turn(AIMessage("", tool_calls=[call("fetch", tokens=400, seed=n) for n in range(40)]))
    assert {path_in(message.text) for message in outcome.messages[2:-1]} == set(outcome.state["files"])
    assert len(outcome.state["files"]) == 40


def test_a_subagents_result_opens_for_it_and_for_its_parent(tmp_path):
    def read(request):
        return calling("read_file", file_path=path_in(request[-1].text), offset=2_999)

    deep, task = Deep(tmp_path, "stream"), calling("task", description="Count.", subagent_type="general-purpose")
    (path,) = deep.turn(task, calling("probe"), read).state["files"]
    assert '"id": 2999' in deep.model.requests[-2][-1].text
    assert '"id": 2999' in deep.ask("read_file", file_path=path, offset=2_999)


@pytest.mark.parametrize("why", ["a file tool's result", "reading is denied", "eviction is off"])
def test_nothing_is_copied_that_the_built_in_would_not_expose(why, tmp_path):
    (files := tmp_path / "files").mkdir()
    (files / "rows").write_text(ROWS)
    backend, denial = disk(files), FilesystemPermission(["read"], ["/large_tool_results/**"], "deny")
    off = filesystem.FilesystemMiddleware(backend=backend, tool_token_limit_before_evict=None)
    arguments = {"reading is denied": {"permissions": [denial]}, "eviction is off": {"more": [off]}}.get(why, {})
    deep = Deep(tmp_path, "stream", backend=backend, **arguments)
    pointer = deep.ask("probe") if arguments else deep.ask("read_file", file_path="/rows", limit=3_000)
    assert STORED.fullmatch(path_in(pointer)) and [file.name for file in files.iterdir()] == ["rows"]


@WAYS
@pytest.mark.parametrize("raises", [True, False])
def test_a_backend_that_fails_costs_a_warning(raises, how, tmp_path, caplog):
    class Full(StateBackend):
        def write(self, file_path, content):
            if raises:
                raise OSError("no space left")
            return WriteResult(error="no space left")

    deep = Deep(tmp_path, how, backend=Full())
    path = path_in(deep.ask("probe"))
    assert STORED.fullmatch(path) and caplog.text.count("no space left") == 1
    assert '"id": 2999' in deep.ask("recall_read", path=path, offset=2_999)


@WAYS
def test_real_paths_open_with_an_agents_own_tools(how, tmp_path):
    @tool
    def count_failed(path: str) -> str:
        """Count failed orders."""
        return subprocess.check_output(["grep", "-c", "failed", path], text=True)

    folder, tools = tmp_path / "my [café] files", [returning(ROWS), count_failed]
    rig = Rig([calling("probe")], workspace=folder, tools=tools, real_paths=True, checkpointer=InMemorySaver())
    path = path_in(rig.run("Go.", "t", how)[2].text)
    assert Path(path).is_relative_to(folder)
    rig.restart()
    rig.model.script[:] = [calling("count_failed", path=path), calling("recall_read", path=path, offset=2_999)]
    messages = rig.run("Count.", "t", how)
    assert messages[-4].text == "429\n" and '"id": 2999' in messages[-2].text
    assert rig.history(messages)[2].content == ROWS


def test_real_paths_take_the_place_of_the_copy_and_an_echoed_pointer_is_only_text(tmp_path):
    outcome = Deep(tmp_path, "stream", options={"real_paths": True}).turn(calling("probe"))
    pointer = outcome.messages[2].text
    assert Path(path_in(pointer)).read_text() == ROWS and not outcome.state.get("files")
    rig = Rig([calling("probe")], tools=[returning(pointer)])
    messages = rig.run()
    assert STORED.fullmatch(path_in(messages[2].text)) and rig.history(messages)[2].content == pointer


def test_real_paths_need_a_folder():
    with pytest.raises(ValueError, match="real_paths needs a workspace that is a folder"):
        compression_middleware("memory://", real_paths=True)


@WAYS
@pytest.mark.parametrize("ours_too", [False, True])
def test_their_compact_tool_compacts_and_its_model_is_not_paid(ours_too, how, tmp_path):
    theirs = summarizer()
    more = [summarization.create_summarization_tool_middleware(theirs, StateBackend())]
    deep = Deep(tmp_path, how, more=more, options={"compact_tool": ours_too})
    script = [
        calling("compact_conversation"),
        *(calling("fetch", tokens=4_000, seed=n) for n in range(7)),
        calling("compact_conversation", **({"focus": "Mind the seals."} if ours_too else {})),
    ]
    assert "too little" in deep.turn(*script).messages[2].text
    before, after = deep.model.sizes[-2:]
    paid = len(deep.writer.requests)
    assert after < before / 2 and ("Mind the seals." in whole(deep.writer.requests[-1])) == ours_too
    outcome = deep.turn()
    assert deep.model.sizes[-1] < after + 100 and len(deep.writer.requests) == paid and theirs.requests == []
    assert_complete(load_history(deep.workspace, outcome.messages), script)


def test_with_both_compact_tools_the_model_is_offered_ours_alone(tmp_path):
    class Watching(Provider):
        def bind_tools(self, tools, **kwargs):
            offered[:] = [list(tool.args) for tool in tools if tool.name == "compact_conversation"]
            return self

    offered, more = [], [summarization.create_summarization_tool_middleware(summarizer(), StateBackend())]
    deep = Deep(tmp_path, "stream", more=more, options={"compact_tool": True})
    deep.model = Watching()
    deep.turn()
    assert offered == [["focus"]]


def test_a_users_own_tool_of_that_name_still_runs(tmp_path):
    deep = Deep(tmp_path, "stream", tools=[returning("Mine.", "compact_conversation")])
    assert deep.ask("compact_conversation") == "Mine."


@pytest.mark.parametrize(
    ("owner", "name", "value", "said"),
    [
        (filesystem, "_permission_error", None, "_permission_error"),
        (filesystem, "NUM_CHARS_PER_TOKEN", 3, "the eviction limits"),
        (filesystem.FilesystemMiddleware, "_create_tools", lambda self: [], "the way to the backend"),
        (summarization.SummarizationMiddleware, "name", "Compactor", "the summariser's name"),
        (summarization, "SummarizationToolMiddleware", None, "SummarizationToolMiddleware"),
    ],
)
def test_internals_that_have_moved_are_named_at_construction(owner, name, value, said, monkeypatch, request):
    deep_internals._what_has_moved.cache_clear()
    request.addfinalizer(deep_internals._what_has_moved.cache_clear)
    if value is None:
        monkeypatch.delattr(owner, name)
    else:
        monkeypatch.setattr(owner, name, value)
    with pytest.raises(ImportError, match=rf"deepagents 0\.7.*{said}.*pip install '\.\[deepagents\]'"):
        deep_agent_middleware("memory://")
