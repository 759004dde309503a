import json

import pytest

from context_compression import CompressionConfig
from tests.replay.recordings import long_session, save, say, step

# As typed, and as understood.
VALUES = {
    "reply_tokens": ("None", None),
    "working_tokens": ("3_000", 3000),
    "cache_seconds": ("0", 0),
    "cache_control": ("false", False),
    "offload_tokens": (" 1500 ", 1500),
    "preview_lines": ("0", 0),
    "preview_tokens": ("300", 300),
    "real_paths": ("True", True),
    "max_result_chars": ("1000000", 10**6),
    "tool_policies": ('{"load_*": {"keep": true}}', {"load_*": {"keep": True}}),
    "keep_tokens": ("null", None),
    "truncate_to": (".5", 0.5),
    "keep_recent": ("0.05", 0.05),
    "clear_tokens": ("50", 50),
    "write_tools": ("publish, save", ["publish", "save"]),
    "user_tools": ('["ask,them"]', ["ask,them"]),
    "summary_prompt": ("[1] Say a=b.", "[1] Say a=b."),
    "summary_timeout": ("1e3", 1000),
    "background_notes": ("off", False),
    "summarize_to": ("0.25", 0.25),
    "user_tokens": ("200", 200),
    "notes_tokens": ("400", 400),
    "ledger_share": ("0", 0),
    "compact_tool": ("yes", True),
    "prune_state": ("true", True),
    "progress_events": ("true", True),
    "record": ("edits", "edits"),
    "user_separator": ("7", "7"),
}
REFUSED = {
    "token_counter=len": "Python function",
    "redact=str": "Python function",
    "summary_model=openai:gpt-4o": "calls no model",
    "max_input_tokens=9000": "--window",
}


def report_of(command, file, *pairs, flags=()):
    done = command("bench", file, "--json", *flags, *(f"--set={pair}" for pair in pairs))
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_every_option_can_be_set_or_says_why_not(command, tmp_path):
    refused = {pair.partition("=")[0] for pair in REFUSED}
    assert {*VALUES, *refused, "preset", "trigger"} == set(CompressionConfig.model_fields)
    pairs = "preset=economy", "trigger=0.7", *(f"{name}={text}" for name, (text, _) in VALUES.items())
    report = report_of(command, save(tmp_path, long_session(20)), *pairs, flags=["--window", 8000])
    assert report["settings"]["options"] == {name: value for name, (_, value) in VALUES.items()}
    assert (report["settings"]["preset"], report["settings"]["trigger"]) == ("economy", 0.7)
    assert report["total"]["history_exact"] == 1 and report["total"]["summary_edits"] > 0


def test_it_reaches_every_setting_of_a_sweep_and_is_shown(command, tmp_path):
    file, pair, flags = save(tmp_path, long_session(3)), "offload_tokens=1000", ["--sweep", "--trigger", 0.6]
    for pairs, offloads in (((), 0), ((pair,), 1)):
        rows = report_of(command, file, *pairs, flags=flags)["sweep"]
        assert [row["offload_edits"] for row in rows] == [offloads] * 2
    assert pair in command("bench", file, "--set", pair, *flags).stdout


def test_a_value_stays_text_in_the_report(command, tmp_path):
    done = command("bench", save(tmp_path, long_session(1)), "--set", "summary_prompt=[red]{x}\x1b[2J\u202e")
    assert r'summary_prompt="[red]{x}\u001b[2J\u202e"' in done.stdout


def test_the_replays_cache_lives_as_long_as_the_middleware_is_told(command, tmp_path):
    records = [say("user", "Go."), *step("c"), say("assistant", "Done.")]
    for record, minute in zip(records, (0, 0, 20, 20), strict=True):
        record["timestamp"] = f"2026-01-01T10:{minute:02}:00Z"
    file = save(tmp_path, records)
    told = ((), ("cache_seconds=0",), ("cache_seconds=3600",))
    assert [report_of(command, file, *pairs)["total"]["cache_expiries"] for pairs in told] == [1, 1, 0]


@pytest.mark.parametrize(
    ("pairs", "cause"),
    {
        **REFUSED,
        "ofload-tokens=5": "Did you mean offload_tokens?",
        "zzz=5": "The options are background_notes,",
        "offload_tokens": "option=value",
        "offload_tokens=": "offload_tokens: Input should be a valid integer",
        "offload_tokens=-1": "offload_tokens: Input should be greater than 0",
        "ledger_share=none": "ledger_share: Input should be a valid number",
        "keep_recent=0.9": "must be less than truncate_to",
        "reply_tokens=200000": "must be less than",
        "tool_policies={read:{keep:true}}": "not valid JSON",
        'tool_policies={"read":{"kep":true}}': "tool_policies.read.kep",
        "record=all record=edits": "given twice",
        "trigger=0.5": "not both",
    }.items(),
)
def test_a_wrong_one_says_why_before_any_replay(command, tmp_path, pairs, cause):
    flags = (f"--set={pair}" for pair in pairs.split())
    done = command("bench", save(tmp_path, long_session(1)), "--trigger", 0.85, *flags)
    assert (done.exit_code, cause in done.stderr, done.stderr.count("\n")) == (2, True, 1), done.stderr
