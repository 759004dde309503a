import json

import pytest

from tests.support import Rig, calling


@pytest.fixture
def search(command, tmp_path):
    Rig([calling("fetch", tokens=9_000)], workspace=tmp_path).run(thread="one\ntwo")
    return lambda *args: command("search", *args, "--workspace", tmp_path)


@pytest.mark.parametrize("age", ["2w", "1.5h", "999999999w"])
def test_an_age_is_written_as_for_prune(search, age):
    assert json.loads(search("build", "--since", age, "--json").stdout)
    assert json.loads(search("build", "--until", age, "--json").stdout) == []


def test_a_thread_id_cannot_start_a_line(search):
    assert r"thread one\ntwo, step" in search("build").stdout
