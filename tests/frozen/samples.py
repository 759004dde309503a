"""Reading the samples, and putting their files back in a folder."""

import json
from pathlib import Path

from tests.support import said

HERE = Path(__file__).parent


def frozen(name):
    return json.loads((HERE / f"{name}.json").read_text("utf-8"))


def restored(name, folder):
    sample = frozen(name)
    for path, text in sample["files"].items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode())
    return sample


def plain(messages):
    return json.loads(json.dumps(said(messages)))
