"""What each API refuses. A check takes a request's body and raises `Invalid` with the rule that it breaks."""

import hashlib
import itertools
import json
import re

GEMINI_SIGNATURE = "c2lnbmVkIGJ5IHRoZSBzZXJ2ZXIu"
PADDING = "~"
"""It stands for encrypted text."""
VOID = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


class Invalid(Exception):
    pass


def require(condition, rule):
    if not condition:
        raise Invalid(rule)


def sign(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


_CHAT_FIELDS = {"role", "content", "name", "tool_calls", "tool_call_id", "function_call"}


def check_chat(body):
    waiting = []
    for message in body["messages"]:
        require(set(message) <= _CHAT_FIELDS, "unknown field")
        if message["role"] == "tool":
            require(message["tool_call_id"] in waiting, "result without call")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, "call without result")
            waiting = [call["id"] for call in message.get("tool_calls", [])]
    require(not waiting, "call without result")


def check_strict_chat(body):
    """A template in Mistral's style: tool rounds aside, user and assistant take turns."""
    check_chat(body)
    messages = list(itertools.dropwhile(lambda message: message["role"] == "system", body["messages"]))
    roles = [message["role"] for message in messages]
    require(roles[0] == "user" and roles[-1] != "assistant", "user first and assistant not last")
    require(("tool", "user") not in itertools.pairwise(roles), "user after tool")
    spoken = [m["role"] for m in messages if m["role"] != "tool" and not m.get("tool_calls")]
    require(all(role == ("user", "assistant")[at % 2] for at, role in enumerate(spoken)), "roles must alternate")


def check_responses(body):
    """Ids say what belongs together: the item `fc_7_0` or `msg_7_0` came straight after the reasoning `rs_7_0`."""
    items = body["input"]
    ids = [item.get("id") or "" for item in items]
    waiting = []
    for at, item in enumerate(items):
        kind, _, number = ids[at].partition("_")
        if kind == "rs":
            require(item.get("encrypted_content") == sign(ids[at]), "encrypted content altered")
            require("".join(ids[at + 1 : at + 2]).partition("_")[2] == number, "reasoning without its following item")
        elif number.endswith("_0"):
            require(at and ids[at - 1] == f"rs_{number}", "item without its reasoning")
        if item.get("type") == "computer_call":
            answer = next((later for later in items[at + 1 :] if later.get("call_id") == item["call_id"]), {})
            require(answer.get("type") == "computer_call_output", "computer call without its output")
            require(re.fullmatch(r"(data|https):\S+", answer["output"].get("image_url", "")), "output is no screenshot")
        if item.get("type") in ("function_call", "custom_tool_call", "computer_call"):
            waiting.append(item["call_id"])
        elif item.get("type", "").endswith("_call_output"):
            require(item["call_id"] in waiting, "result without call")
            waiting.remove(item["call_id"])
    require(not waiting, "call without result")


def blocks(message, kind=None):
    content = message["content"]
    content = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [block for block in content if kind is None or kind == block["type"]]


def claude_signature(body, before, thought, ahead=()):
    """`ahead` are the blocks before the thinking in its own reply."""
    thought = [thought, *(block["type"] for block in ahead)]
    return sign([(place, unmarked(block)) for place, block in claude_blocks(body, before)], thought)


def claude_blocks(body, before=None):
    """Everything that Claude reads, in order, each with its place."""
    system = blocks({"content": body.get("system") or []})
    said = [(message["role"], block) for message in body["messages"][:before] for block in blocks(message)]
    return [*(("tools", tool) for tool in body.get("tools", [])), *(("system", block) for block in system), *said]


def unmarked(value):
    """With text always as a block, too."""
    if isinstance(value, list):
        return list(map(unmarked, value))
    if not isinstance(value, dict):
        return value
    texts = [key for key in ("system", "content") if isinstance(value.get(key), str)]
    value = value | {key: [{"type": "text", "text": value[key]}] for key in texts}
    kept = {key: item for key, item in value.items() if key != "cache_control"}
    return kept | {key: unmarked(kept[key]) for key in ("tools", "system", "messages", "content") if key in kept}


def breakpoints(body):
    """The lifetime that is asked for at each marked block, by the block's position."""
    found, everything = {}, [block for _, block in claude_blocks(body)]
    for at, block in enumerate(everything):
        inner = block["content"] if isinstance(block.get("content"), list) else []
        for marker in filter(None, (each.get("cache_control") for each in (*inner, block))):
            require("thinking" not in block.get("type", "") and block.get("text") != "", "block cannot be cached")
            require(not block.get("defer_loading"), "deferred tool cannot be cached")
            found[at] = marker.get("ttl", "5m")
    if automatic := body.get("cache_control"):
        ttl = automatic.get("ttl", "5m")
        require(len(found) < 4, "no breakpoint left for automatic caching")
        require(found.setdefault(len(everything) - 1, ttl) == ttl, "automatic caching with another ttl")
    require(len(found) <= 4, "more than 4 breakpoints")
    require(("5m", "1h") not in itertools.pairwise(found.values()), "1h breakpoint after a 5m one")
    return found


def turn_opener(messages):
    """The first reply since the user last spoke, if there has been one."""
    spoke = max(at for at, m in enumerate(messages) if m["role"] == "user" and not blocks(m, "tool_result"))
    return next((message for message in messages[spoke:] if message["role"] == "assistant"), None)


def check_server_calls(messages):
    made = set()
    for block in (block for message in messages for block in blocks(message)):
        if block["type"] == "server_tool_use":
            made.add(block["id"])
        elif block["type"].endswith("_tool_result") or block.get("caller"):
            require((block.get("tool_use_id") or block["caller"]["tool_id"]) in made, "server call is missing")
    if messages[1:] and any(block.get("caller") for block in blocks(messages[-2], "tool_use")):
        require(blocks(messages[-1]) == blocks(messages[-1], "tool_result"), "only results while a script waits")


def check_claude(body):
    messages, waiting = body["messages"], []
    breakpoints(body)
    roles = [message["role"] for message in messages]
    require(roles[0] == "user" and roles[-1] != "assistant", "user first and last")
    require(("assistant", "system") not in itertools.pairwise(roles), "system after assistant")
    check_server_calls(messages)
    for at, message in enumerate(messages):
        require(blocks(message) and all(b["text"].strip() for b in blocks(message, "text")), "empty content")
        results = blocks(message, "tool_result")
        require({block["tool_use_id"] for block in results} <= set(waiting), "result without call")
        require(len(results) == len(waiting), "call without result")
        require(blocks(message)[: len(results)] == results, "results come first")
        waiting = [block["id"] for block in blocks(message, "tool_use")]
        require(not waiting or body.get("tools"), "tool blocks without tools")
        for block in blocks(message, "thinking") + blocks(message, "redacted_thinking"):
            signature = (block.get("signature") or block.get("data")).rstrip(PADDING)
            ahead = blocks(message)[: blocks(message).index(block)]
            expected = claude_signature(body, at, block.get("thinking"), ahead)
            require(signature == expected, f"{VOID} (signature of another prefix)")
    if body.get("thinking", {}).get("type") == "enabled" and (opener := turn_opener(messages)):
        require(blocks(opener)[0]["type"].endswith("thinking"), "open turn must begin with thinking")


def _says(turn):
    return any("text" in part for part in turn["parts"])


def check_gemini(body):
    turns, waiting, previous = body["contents"], 0, None
    spoke = max((at for at, t in enumerate(turns) if t["role"] == "user" and _says(t)), default=0)
    for at, turn in enumerate(turns):
        require(turn.get("parts"), "empty content")
        answers = sum("functionResponse" in part for part in turn["parts"])
        require(answers <= waiting, "result without call")
        require(answers == waiting, "call without result")
        calls = [part for part in turn["parts"] if "functionCall" in part]
        require(not calls or previous == "user", "call must follow a user turn")
        if calls and at > spoke:
            require(calls[0].get("thoughtSignature") == GEMINI_SIGNATURE, "thought signature lost")
        waiting, previous = len(calls), turn["role"]
    require(not waiting, "call without result")
