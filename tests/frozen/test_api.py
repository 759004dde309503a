"""What a release offered is still there. `api.json` is today's list, and `api-1.json` that of the first release."""

import pytest

from tests.frozen.api import public_api
from tests.frozen.samples import HERE, frozen


@pytest.mark.parametrize("release", sorted(file.stem for file in HERE.glob("api*.json")))
def test_every_program_written_against_the_frozen_api_still_works(release):
    current = public_api()
    for name, old in frozen(release).items():
        assert name in current, f"{name} is gone"
        new = current[name]
        required = {parameter for parameter in new if parameter.endswith("!")}
        assert required <= set(old), f"{name} requires more than it did"
        old, new = ([parameter.rstrip("!") for parameter in parameters] for parameters in (old, new))
        positional = [parameter for parameter in old if not parameter.startswith("*")]
        assert [parameter for parameter in new if not parameter.startswith("*")][: len(positional)] == positional
        assert set(old) <= set(new), f"{name} has lost a parameter"


def test_nothing_becomes_public_without_being_listed():
    assert public_api() == frozen("api"), "add what is new to tests/frozen/api.json"
