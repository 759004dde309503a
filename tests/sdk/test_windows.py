"""How `compressed` comes to know a window."""

import functools

import openai
import pytest

from context_compression import ContextFitError, compressed
from tests.providers.test_overflow import LENGTH, WORDINGS, saying
from tests.support import fetching, prose


@pytest.mark.parametrize("name", WORDINGS)
def test_each_wording_teaches_the_window(start, name):
    loop = start("chat", fetching(10), max_input_tokens=None, background_notes=False)
    loop.server.overflow = saying(WORDINGS[name])
    loop.run()
    assert (len(loop.server.accepted), len(loop.server.refused)) == (11, 1)


def test_an_error_that_quotes_the_request_passes_through(start):
    loop = start("chat", window=0, max_input_tokens=None)
    loop.server.overflow = saying("Invalid value: 'maximum context length is 4000'.")
    with pytest.raises(openai.BadRequestError):
        loop.run("maximum context length is 4000")
    assert len(loop.server.refused) == 1


def test_a_window_that_no_accepted_request_bore_out_is_forgotten(start):
    loop = start("chat", window=0, max_input_tokens=100_000)
    loop.server.overflow = saying(LENGTH.format(window=4_000))
    with pytest.raises(ContextFitError):
        loop.run(prose(5_000))
    loop.server.play(loop.server.api, fetching(10), 100_000)
    loop.history.clear()
    loop.run()
    assert loop.server.sizes[-1] > 9_000


def is_sent_whole(loop):
    """Whether a new conversation grows past the old window, on a server that has room."""
    loop.server.play(loop.server.api, fetching(10), 100_000)
    loop.history.clear()
    return loop.run("Another task.").server.sizes[-1] > 9_000


@pytest.mark.parametrize("named", [200, 90_000_000])
def test_an_implausible_window_is_not_believed(start, named):
    loop = start("chat", fetching(10), max_input_tokens=None, thread_id=None)
    loop.server.overflow = saying(LENGTH.format(window=named))
    assert len(loop.run().server.accepted) == 11 and is_sent_whole(loop)


def test_a_learnt_window_is_shared_and_expires(start, clock):
    loop = start("chat", fetching(10), max_input_tokens=None, thread_id=None).run()
    assert not is_sent_whole(loop)
    clock.wait(3_601)
    assert is_sent_whole(loop)


def test_a_local_server_does_not_get_the_window_of_the_name_that_it_borrows(start):
    loop = start("chat", fetching(10), window=100_000, max_input_tokens=None)
    loop.arguments["model"] = "gpt-4"
    loop.run()
    assert loop.server.sizes[-1] > 9_000


@pytest.mark.parametrize(
    ("address", "is_listed", "advice"),
    [("https://api.openai.com/v1", True, None), ("http://localhost:11434/v1", False, "ollama ps")],
)
def test_the_client_s_address_says_whose_model_it_is(start, caplog, address, is_listed, advice):
    loop = start("chat", fetching(10), window=100_000)
    loop.arguments["model"] = "gpt-4"

    @functools.wraps(loop.client.with_options(base_url=address).chat.completions.create)
    def to_the_test_server(**arguments):  # the other client is never called
        return loop.client.chat.completions.create(**arguments)

    loop.create = compressed(to_the_test_server, "memory://", background_notes=False)
    loop.run()
    assert (max(loop.server.sizes) < 8_192) == is_listed
    assert advice in caplog.text if advice else "not known" not in caplog.text


@pytest.mark.parametrize(
    ("api", "argument"),
    [
        ("chat", "max_tokens"),
        ("chat", "max_completion_tokens"),
        ("responses", "max_output_tokens"),
        ("claude", "max_tokens"),
    ],
)
@pytest.mark.parametrize("reply", [200, 3_000])
def test_a_large_max_tokens_leaves_room_for_the_reply(start, server, api, argument, reply):
    loop = start(api, fetching(10), window=6_000 - reply, max_input_tokens=6_000)
    loop.arguments[argument] = reply
    loop.run()
    assert server.summaries and server.refused == [] and (max(server.sizes) > 3_000) == (reply == 200)
