import pytest

CONNECTION = "host=x password=secret"
READERS = [
    "list",
    "show latest",
    "request latest 1",
    "grep a",
    "export latest",
    "view latest",
    "verify",
    "prune --thread a",
]
CALLS = [
    *(f"sessions {words} --workspace" for words in READERS),
    "search a --workspace",
    "demo --workspace",
    "bench chat.json --workspace",
    "copy folder",
]


@pytest.mark.parametrize(
    "words", [*([*call.split(), CONNECTION] for call in CALLS), ["copy", CONNECTION, "folder"]], ids=" ".join
)
def test_a_connection_string_is_refused_without_its_password(command, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "chat.json").write_text("[]")
    result = command(*words)
    assert result.exit_code == 2
    assert "postgresql://" in result.output and "secret" not in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["chat.json"]
