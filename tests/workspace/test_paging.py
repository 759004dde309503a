import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workspace_fs.paging import find_excerpts, read_page

seeded = settings(derandomize=True, deadline=None, max_examples=200)


def split_page(page):
    return page.partition("\n")[2].rpartition("\n")[::2]


@seeded
@given(st.text("a超\n\r\u2028", min_size=1), st.integers(1, 5), st.integers(1, 9))
def test_following_the_footer_gives_each_character_once(text, limit, max_chars):
    seen, position = "", (0, 0)
    while position:
        page = read_page(text, offset=position[0], start_char=position[1], limit=limit, max_chars=max_chars)
        body, footer = split_page(page)
        assert 0 < len(body) <= max_chars and body.count("\n") <= limit
        seen += body
        position = tuple(map(int, re.findall(r"=(\d+)", footer)))
    assert seen == text


def test_a_page_deep_in_a_long_text():
    text = "".join(f"{n}\n" for n in range(100_000))
    assert read_page(text, offset=76_543, limit=2, max_chars=99) == (
        f"[Lines 76544-76545 of 100000; {len(text)} characters in all]\n"
        "76543\n76544\n\n[Continue with offset=76545, start_char=0]"
    )


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"offset": 2}, "offsets 0 to 1"),
        ({"start_char": 3}, "last is 2"),
        ({"offset": -1}, "0 or more"),
        ({"limit": 0}, "1 or more"),
    ],
)
def test_out_of_range_values_are_explained(options, advice):
    assert advice in read_page("ab\ncd\n", max_chars=99, **options)


@seeded
@given(st.lists(st.sampled_from(["İ", "x", "\n", "A.b", "a.B", "a-b"])).map("".join), st.integers(1, 20))
def test_excerpts_show_each_match_once_and_say_where(text, width):
    excerpts = find_excerpts(text, "a.b", limit=999, width=width)
    assert sum(each.text.lower().count("a.b") for each in excerpts) == text.lower().count("a.b")
    for each in excerpts:
        page = read_page(text, offset=each.offset, start_char=each.start_char, limit=999, max_chars=9999)
        assert split_page(page)[0].startswith(each.text) and len(each.text) <= max(width, 3)


def test_matches_are_found_across_blocks_and_limited():
    text = ("x" * 65_534 + "Needle") * 3
    assert [each.start_char for each in find_excerpts(text, "needle", limit=2, width=6)] == [65_534, 131_074]
    assert find_excerpts(text, "", limit=2) == []
