"""Requests that share one pool of tokens, with a scripted model."""

import itertools

import pytest
from scripted import END, Scripted
from toolrescue.serve import RequestError
from toolrescue.serve._cache import shared_length

POOL = 400


def ask(word, prompt, answer, start=""):
    """Return a request of about `prompt` tokens, whose answer has `answer`."""
    text = start + f" {word}" * prompt + f"|{word}|{answer}|"
    return {"messages": [{"role": "user", "content": text}], "temperature": 0}


def answer(prompt):
    _, word, count, _ = prompt.split("|im_start|")[-1].removesuffix(END).split("|")
    return [f" {word}" * int(count) + END]


@pytest.fixture
def generator(qwen_tokens):
    with Scripted(qwen_tokens, answer, context=POOL) as generator:
        engine = generator.engine
        decode = engine.decode

        def bounded(feeds):
            logits = decode(feeds)
            held = sorted(engine.held)
            shared = sum(itertools.starmap(shared_length, itertools.pairwise(held)))
            assert sum(map(len, held)) - shared <= POOL
            return logits

        engine.decode = bounded
        yield generator


def together(generator, *requests):
    generator.engine.gate.clear()
    jobs = [generator.submit(request) for request in requests]
    generator.engine.gate.set()
    return [job.result() for job in jobs]


def test_one_request_may_use_the_whole_pool(generator):
    together(generator, ask("cat", 100, 1), ask("dog", 100, 1))
    outcome = generator.submit(ask("fish", 300, 200)).result()
    assert (outcome.reason, outcome.prompt_tokens + outcome.completion_tokens) == ("length", POOL)


def test_the_end_of_the_oldest_idle_slot_goes_first(generator):
    for word in ("cat", "dog", "fish"):
        generator.submit(ask(word, 130, 1)).result()
    assert generator.submit(ask("dog", 130, 1)).result().cached_tokens > 130
    assert 50 < generator.submit(ask("cat", 130, 1)).result().cached_tokens < 130


def test_a_prompt_for_which_there_is_no_room_waits(generator):
    outcomes = together(generator, ask("cat", 250, 20), ask("dog", 250, 20))
    assert [outcome.turn.content for outcome in outcomes] == [" cat" * 20, " dog" * 20]
    assert max(map(len, generator.engine.batches)) == 1


def test_a_common_prefix_counts_once(generator):
    together(generator, *(ask(word, 1, 10, start=" rule" * 220) for word in ("cat", "dog", "fish")))
    assert max(map(len, generator.engine.batches)) == 3


def test_answers_that_outgrow_the_pool_take_turns_and_none_fails(generator):
    words = ("cat", "dog", "fish")
    outcomes = together(generator, *(ask(word, 50, 150) for word in words))
    assert [outcome.turn.content for outcome in outcomes] == [f" {word}" * 150 for word in words]
    assert max(map(len, generator.engine.batches)) == 3
    assert all(outcome.cached_tokens < 10 for outcome in outcomes)


def test_a_request_that_waits_for_room_can_be_cancelled_and_lets_the_next_one_in(generator):
    generator.engine.gate.clear()
    first, blocked, small = map(
        generator.submit, [ask("cat", 200, 60), ask("dog", 250, 5), ask("fish", 5, 5)]
    )
    decode = generator.engine.decode

    def cancelling(feeds):
        # The first request has begun its answer, so the second has been found not to fit.
        if sum(feed.outputs > 0 for batch in generator.engine.batches for feed in batch) == 2:
            blocked.cancel()
        return decode(feeds)

    generator.engine.decode = cancelling
    generator.engine.gate.set()
    assert [job.result().reason for job in (first, blocked, small)] == ["stop", "cancel", "stop"]
    assert max(map(len, generator.engine.batches)) == 2


def test_a_prompt_beyond_the_context_is_an_overflow_however_large_the_pool(qwen_tokens):
    with Scripted(qwen_tokens, answer, context=100, pool=POOL) as generator:
        with pytest.raises(RequestError) as refusal:
            generator.submit(ask("cat", 100, 1))
        together(generator, *(ask(word, 50, 20) for word in ("cat", "dog", "fish")))
    assert (refusal.value.code, max(map(len, generator.engine.batches))) == ("context_length_exceeded", 3)
