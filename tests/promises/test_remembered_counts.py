"""A count that is remembered is never given for another text."""

from tests.support import Rig


def test_text_that_was_decoded_as_utf16_is_not_counted_as_its_original():
    original = "the build runs after each change" * 400
    garbled = original.encode().decode("utf-16-le")
    rig = Rig(window=8_000)
    rig.run(original, "first")
    rig.run(garbled, "second")
    assert rig.model.refused == []
