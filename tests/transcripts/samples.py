"""One session in every format: a task, a reply with two calls, their results, and an answer."""

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict

from tests.replay.recordings import asks, call, result, say

STORY = [
    ("human", "Fix it.", []),
    ("ai", "Looking.", [("a", "read", {"path": "a.py"}), ("b", "read", {"path": "b.py"})]),
    ("tool", "A", "a"),
    ("tool", "B", "b"),
    ("ai", "Done.", []),
]
CALLS = [call(name, path=f"{name}.py") for name in "ab"]
REPLY = {**asks(*CALLS), "content": "Looking."}
OPENAI = [say("user", "Fix it."), REPLY, result("a", "A"), result("b", "B"), say("assistant", "Done.")]
MESSAGES = [
    HumanMessage("Fix it."),
    AIMessage("Looking.", tool_calls=[{"id": n, "name": "read", "args": {"path": f"{n}.py"}} for n in "ab"]),
    ToolMessage("A", tool_call_id="a"),
    ToolMessage("B", tool_call_id="b"),
    AIMessage("Done."),
]


def outline(transcript):
    return [
        (
            message.type,
            message.text,
            getattr(message, "tool_call_id", None)
            or [(call["id"], call["name"], call["args"]) for call in getattr(message, "tool_calls", [])],
        )
        for message in transcript.messages
    ]


def text(words):
    return {"type": "text", "text": words}


def use(name):
    return {"type": "tool_use", "id": name, "name": "read", "input": {"path": f"{name}.py"}}


def used(name):
    return {"type": "tool_result", "tool_use_id": name, "content": name.upper()}


def claude(role, content, reply=None, **fields):
    return {"type": role, "sessionId": "s1", "message": {"role": role, "content": content, "id": reply}, **fields}


def codex(payload, kind="response_item"):
    return {"type": kind, "payload": payload}


def step(source, message, calls="", results=()):
    calls = [{"tool_call_id": n, "function_name": "read", "arguments": {"path": f"{n}.py"}} for n in calls]
    return {
        "step_id": 1,
        "source": source,
        "message": message,
        "tool_calls": calls,
        "observation": {"results": results},
    }


def hands(name, **fields):
    response = {"id": "r1", "choices": [{"message": REPLY}]}
    return {"source": "agent", "tool_call_metadata": {"tool_call_id": name, "model_response": response}, **fields}


def sdk_action(name, *thought):
    ids = {"tool_call_id": name, "llm_response_id": "r1"}
    arguments = {"arguments": f'{{"path": "{name}.py"}}'}
    return {"kind": "ActionEvent", "tool_name": "read", "thought": list(thought), "tool_call": arguments, **ids}


def swe(message):
    ids = {"tool_call_ids": [message["tool_call_id"]]} if message["role"] == "tool" else {}
    return {key: message[key] for key in message if key != "tool_call_id"} | {"agent": "main", **ids}


def pi(role, content="", **fields):
    return {"type": "message", "message": {"role": role, "content": content, **fields}}


def pi_call(name):
    return {"type": "toolCall", "id": name, "name": "read", "arguments": {"path": f"{name}.py"}}


def linked(entries, parent=None, prefix="e"):
    ids = [f"{prefix}{number}" for number in range(len(entries))]
    return [{**e, "id": own, "parentId": before} for e, own, before in zip(entries, ids, [parent, *ids], strict=False)]


def function_call(name):
    return {"id": name, "name": "read", "args": {"path": f"{name}.py"}}


def function_response(name, output=None):
    return {"functionResponse": {"id": name, "name": "read", "response": {"output": output or name.upper()}}}


def gemini(record_id, kind, content, **fields):
    return {"id": record_id, "type": kind, "content": content, **fields}


CONTENTS = [
    {"role": "user", "parts": [{"text": "Fix it."}]},
    {"role": "model", "parts": [{"text": "Looking."}, *({"functionCall": function_call(n)} for n in "ab")]},
    {"role": "user", "parts": [function_response(n) for n in "ab"]},
    {"role": "model", "parts": [{"text": "Done."}]},
]
GEMINI_HEADER = {"sessionId": "s1", "projectHash": "p"}
GEMINI_CALLS = [{**function_call(n), "result": [function_response(n)]} for n in "ab"]
GEMINI_RECORDS = [
    gemini("1", "user", "Fix it."),
    gemini("2", "gemini", "Looking.", model="m", toolCalls=GEMINI_CALLS),
    gemini("4", "gemini", "Done.", model="m"),
]
ITEMS = [
    {"type": "message", **say("user", [text("Fix it.")])},
    {"type": "message", **say("assistant", [text("Looking.")])},
    *({"type": "function_call", "call_id": c["id"], **c["function"]} for c in CALLS),
    *({"type": "function_call_output", "call_id": n, "output": n.upper()} for n in "ab"),
    {"type": "message", **say("assistant", [text("Done.")])},
]
SAMPLES = {
    "openai": OPENAI,
    "responses": {"input": ITEMS},
    "anthropic": [
        say("user", "Fix it."),
        say("assistant", [text("Looking."), use("a"), use("b")]),
        say("user", [used("a"), used("b")]),
        say("assistant", [text("Done.")]),
    ],
    "langgraph": {"values": {"messages": [message.model_dump() for message in MESSAGES]}},
    "langchain-js": {"": {"s1": {"messages": messages_to_dict(MESSAGES)}}},
    "claude-code": [
        claude("user", "Fix it.", uuid="1"),
        claude("assistant", [text("Looking.")], "r1"),
        claude("assistant", [use("a")], "r1"),
        claude("user", [used("a")]),
        claude("assistant", [use("b")], "r1"),
        claude("user", [used("b")]),
        claude("assistant", [text("Done.")], "r2", uuid="2"),
    ],
    "codex": [codex({"id": "s1"}, "session_meta"), *map(codex, ITEMS)],
    "gemini": {"contents": CONTENTS},
    "gemini-cli": {**GEMINI_HEADER, "messages": GEMINI_RECORDS},
    "gemini-cli-log": [
        GEMINI_HEADER,
        GEMINI_RECORDS[0],
        gemini("2", "gemini", "Looking.", model="m"),
        GEMINI_RECORDS[1],
        gemini("3", "user", CONTENTS[2]["parts"]),
        GEMINI_RECORDS[2],
    ],
    "pi": [
        {"type": "session", "version": 3, "id": "s1"},
        *linked(
            [
                pi("user", "Fix it."),
                pi("assistant", [text("Looking."), *map(pi_call, "ab")]),
                *(pi("toolResult", [text(n.upper())], toolCallId=n) for n in "ab"),
                pi("assistant", [text("Done.")]),
            ]
        ),
    ],
    "atif": {
        "schema_version": "ATIF-v1.6",
        "steps": [
            step("user", "Fix it."),
            step("agent", "Looking.", "ab", [{"source_call_id": n, "content": n.upper()} for n in "ba"]),
            step("agent", "Done."),
        ],
    },
    "swe-agent": {"trajectory": [], "history": list(map(swe, OPENAI))},
    "mini-swe-agent": {"trajectory_format": "mini-swe-agent-1.1", "messages": [{**m, "extra": {}} for m in OPENAI]},
    "openhands": {
        "history": [
            {"source": "user", "action": "message", "args": {"content": "Fix it."}},
            hands("a", action="read", args={}),
            hands("a", observation="read", content="A"),
            hands("b", action="read", args={}),
            hands("b", observation="read", content="B"),
            {"source": "agent", "action": "message", "args": {"content": "Done."}},
        ]
    },
    "openhands-sdk": [
        {"kind": "MessageEvent", "llm_message": say("user", [text("Fix it.")])},
        sdk_action("a", text("Looking.")),
        sdk_action("b"),
        {"kind": "ObservationEvent", "tool_call_id": "a", "observation": {"content": [text("A")]}},
        {"kind": "AgentErrorEvent", "tool_call_id": "b", "error": "B"},
        {"kind": "MessageEvent", "llm_message": say("assistant", [text("Done.")])},
    ],
    "archive": {
        "format": 1,
        "previous": None,
        "original_messages": [OPENAI[0], {**REPLY, "tool_calls": MESSAGES[1].tool_calls}, *OPENAI[2:]],
    },
}
