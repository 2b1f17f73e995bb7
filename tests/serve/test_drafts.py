"""What goes into a step: pieces of prompts, and drafted tokens."""

import pytest
from helpers import TOOLS, calls, render
from scripted import END, Scripted
from toolrescue.serve._batch import prompt_piece, worthwhile
from toolrescue.serve._drafts import Guess
from toolrescue.serve._habits import MOST_HABITS, Habits
from toolrescue.serve._keys import Keys
from toolrescue.serve._odds import MOST_TRAITS, Odds

SENTENCE = "The quick brown fox jumps over the lazy dog, and then it sleeps for the rest of the day."


def ask(text, **fields):
    messages = [{"role": "user", "content": text}]
    return {"messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 300, **fields}


def last_word(prompt):
    return prompt.removesuffix(END).split()[-1]


def runs_the_last_word(prompt):
    return [render("hermes", "bash", {"command": last_word(prompt)}) + END]


def steps_for(generator, request):
    generator.engine.batches.clear()
    turn = generator.submit(request).result().turn
    return turn, sum(any(feed.outputs for feed in batch) for batch in generator.engine.batches)


def test_the_markup_of_earlier_calls_is_drafted_and_their_values_are_not_taken_over(qwen_tokens):
    counts = []
    with Scripted(qwen_tokens, runs_the_last_word) as generator:
        for word in ("ls", "ls", "ls", "pwd"):
            turn, steps = steps_for(generator, ask(f"Run {word}"))
            assert calls(turn) == [("bash", {"command": word})]
            counts.append(steps)
    assert counts[-1] < counts[0] / 2


def test_a_turns_usual_start_is_drafted_beside_its_prompt(load_tokens):
    def script(prompt):
        if last_word(prompt) == "nothing":
            return ["Hello.<turn|>"]
        return [render("gemma4", "bash", {"command": last_word(prompt)}) + "<turn|>"]

    # Here the opener is one token, so the grammar adds the name of the only tool, which is a new one.
    tokens = load_tokens("gemma-4")
    jobs = {"type": "function", "function": {"name": "jobs"}}
    with Scripted(tokens, script, dialect="gemma4") as generator:
        generator.engine.step = 2048
        for word in ("ls", "pwd", "date"):
            steps_for(generator, ask(f"Run {word}"))
        turn, _ = steps_for(generator, ask("Run nothing", tools=[jobs]))
    (first,) = generator.engine.batches[0]
    assert tokens.decode(first.tokens[1 - first.outputs :]).startswith(b"<|tool_call>call:jobs")
    assert (turn.content, calls(turn)) == ("Hello.", [])


def wasted_on(generator, request):
    """Return how many more tokens the model has computed after the prompt than the turn has."""
    generator.engine.batches.clear()
    outcome = generator.submit(request).result()
    feeds = [feed for batch in generator.engine.batches for feed in batch]
    computed = sum(len(feed.tokens) for feed in feeds) - (outcome.prompt_tokens - outcome.cached_tokens)
    return computed - (outcome.completion_tokens - 1)


def test_guesses_that_keep_failing_are_given_up(qwen_tokens):
    # The prompt goes on with a second call each time, and the model never does.
    def twice(word):
        return f"{render('hermes', 'bash', {'command': word})}\n" * 2 + word

    with Scripted(qwen_tokens, runs_the_last_word) as generator:
        wasted = [wasted_on(generator, ask(twice(word))) for word in ["ls", "pwd", "date", "id"] * 3]
    assert wasted[0] > 0
    assert wasted[-1] == 0


def test_the_keys_are_those_of_the_tool_that_was_named_last(qwen_tokens):
    def tool(name, parameters):
        return {"type": "function", "function": {"name": name, "parameters": parameters}}

    def guessed(text):
        turn = "".join(map(chr, qwen_tokens.encode(text.encode())))
        return [qwen_tokens.pieces[token] for token in keys.after(turn)]

    get = tool("get", {"properties": {"path": {}, "": {}, "line": {}}})
    keys = Keys([get, tool("get_time", {"properties": {"zone": {}}}), tool("jobs", {})], qwen_tokens)
    assert guessed('"get_time" "get", {"') == [b"path", b"line"]
    assert guessed('"get" "get_time", {"') == [b"zone"]
    assert guessed('"get", {"path') == guessed('"jobs", {"') == guessed("") == []


def test_prose_that_quotes_the_prompt_is_drafted_until_it_differs(qwen_tokens):
    answer = SENTENCE.replace("rest of the day", "night")
    with Scripted(qwen_tokens, [answer + END]) as generator:
        turn, steps = steps_for(generator, ask(SENTENCE))
    assert turn.content == answer
    assert steps < len(qwen_tokens.encode(answer.encode())) * 0.6


@pytest.mark.parametrize("fields", [{}, {"max_tokens": 17}, {"temperature": 1, "seed": 3}])
def test_drafts_change_nothing_for_several_streams(qwen_tokens, fields):
    def outcomes(drafts):
        with Scripted(qwen_tokens, runs_the_last_word, drafts=drafts) as generator:
            jobs = [generator.submit(ask(f"Run {'ab' * number}", **fields)) for number in range(1, 13)]
            results = [job.result() for job in jobs]
        drafting = [sum(feed.outputs > 1 for feed in batch) for batch in generator.engine.batches]
        return [(calls(each.turn), each.reason, each.completion_tokens) for each in results], max(drafting)

    drafted, most_at_once = outcomes(drafts=True)
    assert (drafted, 0) == outcomes(drafts=False)
    assert most_at_once > 1 or "max_tokens" in fields


def test_an_answers_grammar_is_where_it_was_after_a_draft_to_its_end(qwen_tokens):
    schema = {"type": "object", "properties": {"words": {"type": "string"}}, "required": ["words"]}
    shown = f'{{"words": "{SENTENCE}"}}'
    answer = shown.replace("day.", "day. Then it wakes.")
    with Scripted(qwen_tokens, [answer + END]) as generator:
        turn, _ = steps_for(generator, ask(shown, tools=None, json_schema=schema))
    assert turn.content == answer


def test_a_prompt_shares_no_step_with_a_stream(qwen_tokens):
    with Scripted(qwen_tokens, [" word" * 100 + END], drafts=False) as generator:
        generator.engine.gate.clear()
        jobs = [generator.submit(ask(f"{number} " * 100)) for number in range(3)]
        generator.engine.gate.set()
        for job in jobs:
            job.result()
    batches = generator.engine.batches
    assert max(map(len, batches)) == 3
    assert all(len(batch) == 1 for batch in batches if any(len(feed.tokens) > 1 for feed in batch))


@pytest.mark.parametrize(
    ("left", "room", "piece"),
    [(10, 128, 10), (128, 128, 128), (130, 128, 66), (192, 128, 128), (400, 132, 128), (70, 60, 60)],
)
def test_a_prompts_last_piece_is_not_small(left, room, piece):
    assert prompt_piece(left, room) == piece


def test_a_step_takes_the_likeliest_guesses_that_pay():
    drafts = {0: [Guess(1, 0.95), Guess(2, 0.9), Guess(3, 0.3)], 1: [Guess(4, 0.35)], 2: [Guess(5, 0.99)]}
    assert worthwhile(drafts, sure=3, most=12) == {0: [1, 2], 2: [5]}
    assert worthwhile(drafts, sure=3, most=2) == {0: [1], 2: [5]}


def test_habits_forget_the_oldest_places():
    habits = Habits()
    for token in range(MOST_HABITS + 1):
        habits.learn([token, 7])
    assert (habits.followers("\0"), habits.followers("\11\1")) == ((), (7,))


def test_odds_follow_what_comes_true_and_forget_the_oldest_traits():
    odds = Odds()
    for trait in range(MOST_TRAITS + 1):
        odds.learn([trait], 0.5, came_true=trait % 2 == 0)
    assert odds.chance(0, [1]) < odds.chance(0, [0]) == 0.5 < odds.chance(0, [2])
