"""Requests are fitted to what a model's template takes."""

import copy
import itertools
import json
import re

import httpx2
import pytest
from agent_requests import AGENTS, PNG, claude_code, codex, text
from faulty_upstream import FaultyUpstream
from loopback import serving
from scripted import TEMPLATE
from toolrescue._fit import TEXT_ONLY, UNKNOWN, Takes, fit, listed, probe, takes_of
from toolrescue._fit.content import NOTES
from toolrescue._fit.render import Foreign
from toolrescue._proxy import routes
from toolrescue._proxy.options import Options
from toolrescue._wire import CHAT, FORMATS, MESSAGES, OLLAMA, RESPONSES
from toolrescue._wire.format import chat_call
from toolrescue._wire.translate import as_chat
from toolrescue.serve import Settings
from toolrescue.serve._chat import ChatModel
from toolrescue.serve._template import Template

NOTHING = Takes(*[False] * (len(Takes._fields) - 1), media=frozenset())
# Like Mistral's, which refuses two answers in a row, and so takes an answer's words and calls as one.
STRICT = NOTHING._replace(system=True, words_beside_calls=True, past_calls=True)
NO_CHAT_MODELS = ("-tts", "translategemma", "Qwen3-ASR")
NAMED = {"bos_token": "<s>", "eos_token": "</s>"}
TAKES_ALL = TEMPLATE.replace("{{ m.content }}", "{{ m.content }}{{ m.tool_calls }}")
REFUSES_LATE = (
    "{% for m in messages[1:] if m.role == 'system' %}{{ raise_exception('Too late.') }}{% endfor %}"
    + TAKES_ALL
)


def says(role, content):
    return {"role": role, "content": content}


def reminder(words):
    return f"<system-reminder>\n{words}\n</system-reminder>"


def marks(value, word="Qz"):
    return set(re.findall(rf"{word}\d+\.", value if isinstance(value, str) else json.dumps(value)))


def fitted(messages, takes, format=CHAT):
    return fit(format, {format.history: messages}, takes)[format.history]


@pytest.fixture(scope="module")
def sources(llama_models):
    paths = sorted(llama_models.glob("templates/*.jinja"))
    chats = (path for path in paths if not any(word in path.stem for word in NO_CHAT_MODELS))
    return {path.stem: path.read_text(encoding="utf-8") for path in chats}


def test_the_agents_requests_render_with_every_template_and_lose_no_message(sources):
    assert len(sources) > 70
    lost = {}
    for name, source in sources.items():
        template = Template(source, NAMED)
        for agent, (format, requests) in AGENTS.items():
            for turn, request in enumerate(requests()):
                chat = as_chat(format, fit(format, request, TEXT_ONLY))
                # The server has another template for these.
                if name.endswith("tool_use") and "tools" not in chat:
                    continue
                prompt = template.render(fitted(chat["messages"], template.takes), chat.get("tools"), {})
                missing = marks(request) - marks(prompt)
                if template.shows_past_calls:
                    missing |= marks(request, "Call") - marks(prompt, "Call")
                if missing:
                    lost[name, agent, turn] = missing
    assert not lost


@pytest.mark.parametrize(
    ("name", "lacks"),
    [
        ("Qwen-Qwen3-0.6B", ""),
        ("google-gemma-4-31B-it", ""),
        ("HuggingFaceTB-SmolLM3-3B", "several_systems late_system"),
        ("Qwen3.5-4B", "several_systems late_system"),
        ("deepseek-ai-DeepSeek-V4", "late_system"),
        ("openai-gpt-oss-120b", "several_systems late_system parallel_calls"),
        ("unsloth-mistral-Devstral-Small-2507", "several_parts"),
        (
            "mistralai-Mistral-Nemo-Instruct-2407",
            "any_ids system repeated_users user_after_result late_system",
        ),
    ],
)
def test_what_a_template_takes_is_found_by_rendering_it(sources, name, lacks):
    assert probe(Foreign(sources[name]).render) == Takes(**dict.fromkeys(lacks.split(), False))


@pytest.mark.parametrize("name", ["LFM2-8B-A1B", "ibm-granite-granite-3.3-2B-Instruct"])
@pytest.mark.parametrize("agent", AGENTS)
def test_a_model_whose_template_drops_past_calls_sees_them_in_their_results(sources, name, agent):
    format, requests = AGENTS[agent]
    template = Foreign(sources[name])
    *_, request = requests()
    chat = as_chat(format, fit(format, request, probe(template.render)._replace(media=frozenset())))
    assert (
        marks(template.render(chat["messages"], chat.get("tools")), "Call") == marks(request, "Call") != set()
    )


@pytest.mark.parametrize(
    ("format", "ties", "order"),
    [
        (CHAT, [{"tool_call_id": "2"}, {"tool_call_id": "1"}], "ga fa"),
        (OLLAMA, [{"tool_name": "g"}, {"tool_name": "f"}], "ga fa"),
        (OLLAMA, [{}, {}], "fa ga"),
    ],
)
def test_each_result_names_its_own_call(format, ties, order):
    calls = [chat_call("1", "f", {"x": "fa"}), chat_call("2", "g", {"x": "ga"})]
    messages = [
        {**says("assistant", ""), "tool_calls": calls},
        *(says("tool", "Done.") | tie for tie in ties),
    ]
    _, *results = fitted(messages, Takes(past_calls=False), format)
    expected = [f'The result of `{value[0]}` with {{"x": "{value}"}}:\nDone.' for value in order.split()]
    assert [result["content"] for result in results] == expected


@pytest.mark.parametrize("template", ["{% if", "{{ raise_exception('No.') }}", "{{ 'a' * 2 ** 31 }}"])
def test_a_foreign_template_that_cannot_be_rendered_gets_the_safe_form(template):
    assert takes_of(template) == UNKNOWN


@pytest.mark.parametrize("name", ["Qwen3.5-4B", "google-gemma-4-31B-it", "openai-gpt-oss-120b"])
@pytest.mark.parametrize("agent", AGENTS)
def test_a_prompt_begins_with_the_one_before_it(sources, qwen_tokens, name, agent):
    """These templates themselves drop past reasoning at a user's next message, which the later turns have."""
    format, requests = AGENTS[agent]
    chat = ChatModel(qwen_tokens, {"default": sources[name]}, 8192, Settings(grammar=False))
    bodies = [as_chat(format, fit(format, each, TEXT_ONLY)) for each in itertools.islice(requests(), 3)]
    prompts = [chat.prepare(body).text for body in bodies]
    for earlier, later in itertools.pairwise(prompts):
        last_mark = list(re.finditer(r"Qz\d+\.", earlier))[-1]
        assert later.startswith(earlier[: last_mark.end()])


@pytest.mark.parametrize("agent", AGENTS)
@pytest.mark.parametrize("field", [*Takes._fields[:-1], None])
def test_a_request_fitted_in_its_own_format_keeps_its_texts_and_its_start(agent, field):
    format, requests = AGENTS[agent]
    takes = TEXT_ONLY._replace(**{field: False}) if field else NOTHING
    before = []
    for request in requests():
        given = copy.deepcopy(request)
        result = fit(format, request, takes)
        assert request == given
        assert (marks(result), marks(result, "Call")) == (marks(given), marks(given, "Call"))
        assert fit(format, result, takes) is result
        messages = as_chat(format, result)["messages"]
        assert messages[: len(before)] == before
        before = messages


@pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.name)
def test_a_request_that_the_template_takes_is_the_same_object(format):
    plain = {
        format.history: [says("system", "A"), says("user", "B"), says("assistant", "C"), says("user", "D")]
    }
    assert fit(format, plain, STRICT) is plain
    late = {format.history: [says("user", "A"), says("user", "B"), says("system", "C")]}
    assert fit(format, late, Takes()) is late


@pytest.mark.parametrize("format", FORMATS, ids=lambda format: format.name)
@pytest.mark.parametrize(
    "history",
    [
        None,
        "Hi",
        1,
        [],
        [1],
        [{}],
        [says("user", [1])],
        [says([], {})],
        [says("user", 1), says("system", [{}])],
    ],
    ids=str,
)
def test_a_malformed_request_is_left_for_its_reader_to_explain(format, history):
    request = {format.history: history, "system": [], "tools": None}
    assert fit(format, request, NOTHING) is request


def test_a_late_instruction_keeps_its_place():
    call = {"role": "assistant", "content": "", "tool_calls": [chat_call("c", "f", "{}")]}
    result = {"role": "tool", "tool_call_id": "c", "content": "R"}
    given = [says("system", "A"), says("developer", "B"), says("user", "U"), says("system", [text("C")])]
    given += [call, says("system", "D"), result, says("assistant", "So."), says("developer", "E")]
    assert fitted(given, UNKNOWN) == [
        says("system", "A\n\nB"),
        says("user", f"U\n\n{reminder('C')}"),
        call,
        result | {"content": f"R\n\n{reminder('D')}"},
        says("assistant", "So."),
        says("user", reminder("E")),
    ]


def test_the_strictest_template_gets_pairs_short_ids_and_alternating_roles():
    for format, requests in AGENTS.values():
        messages = as_chat(format, fit(format, list(requests())[-1], STRICT))["messages"]
        spoken = [
            each["role"] for each in messages[1:] if each["role"] != "tool" and "tool_calls" not in each
        ]
        assert spoken == [*["user", "assistant"] * (len(spoken) // 2), "user"]
        for message, following in itertools.pairwise(messages):
            if "tool_calls" in message:
                (call,) = message["tool_calls"]
                assert re.fullmatch(r"\w{9}", call["id"])
                assert call["id"] == following["tool_call_id"]


def test_ollamas_results_find_their_calls_by_name_or_in_order():
    def called(*names):
        return {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": n}} for n in names]}

    of_g, nameless = says("tool", "G") | {"tool_name": "g"}, says("tool", "F")
    assert fitted([called("f", "g"), of_g, nameless], STRICT, OLLAMA) == [
        called("f"),
        nameless,
        called("g"),
        of_g,
    ]


@pytest.mark.parametrize(
    ("format", "part", "kind"),
    [
        (CHAT, {"type": "image_url", "image_url": {"url": "a.png"}}, "image"),
        (CHAT, {"type": "input_audio", "input_audio": {}}, "audio"),
        (CHAT, {"type": "file", "file": {}}, "document"),
        (RESPONSES, {"type": "input_image", "file_id": "1"}, "image"),
        (RESPONSES, {"type": "input_file", "file_id": "1"}, "document"),
        (MESSAGES, {"type": "image", "source": {"type": "url"}}, "image"),
        (MESSAGES, {"type": "document", "source": {"type": "base64", "data": "AA=="}}, "document"),
    ],
)
def test_what_a_model_cannot_read_becomes_a_note(format, part, kind):
    request = {format.history: [says("user", [part])]}
    note = text(NOTES[kind], "input_text" if format is RESPONSES else "text")
    assert fit(format, request, TEXT_ONLY)[format.history] == [says("user", [note])]
    assert fit(format, request, Takes(media=frozenset([kind]))) is request


def test_ollamas_images_become_a_note_and_a_document_of_text_stays_text():
    message = says("user", "See.") | {"images": [PNG]}
    assert fitted([message], TEXT_ONLY, OLLAMA) == [says("user", f"See.\n\n{NOTES['image']}")]
    document = {"type": "document", "source": {"type": "text", "data": "Words."}}
    assert fitted([says("user", [document])], TEXT_ONLY, MESSAGES) == [says("user", [text("Words.")])]


@pytest.mark.parametrize(
    "system", ["{}\nBe brief.", [text("{}"), text("Be brief.")], [text("{}\nBe brief.")]]
)
def test_the_billing_line_is_taken_out(system):
    system = json.loads(json.dumps(system).replace("{}", "x-anthropic-billing-header: cch=1a2b3;"))
    request = fit(MESSAGES, {"system": system, "messages": [says("user", "Hi")]}, Takes())
    assert as_chat(MESSAGES, request)["messages"][0] == says("system", "Be brief.")


def test_a_deferred_tool_is_offered_once_it_is_loaded_and_is_defined_in_that_result():
    def names(tools):
        return [tool["function"]["name"] for tool in tools]

    first, _, third, *_ = (as_chat(MESSAGES, fit(MESSAGES, each, TEXT_ONLY)) for each in claude_code())
    assert names(first["tools"]) == ["Bash", "Read", "ToolSearch", "Write"]
    assert names(third["tools"]) == [*names(first["tools"]), "WebFetch"]
    assert json.dumps(third["tools"][-1]["function"]) in third["messages"][-1]["content"]
    assert listed(third["tools"], third["messages"]) == first["tools"]


def test_deferred_tools_that_nothing_could_load_are_all_offered():
    request = next(claude_code())
    request["tools"].append({"type": "tool_search_tool_regex_20251119", "name": "tool_search_tool_regex"})
    assert "DeferredToolPlaceholder" in json.dumps(
        as_chat(MESSAGES, fit(MESSAGES, request, Takes()))["tools"]
    )


class Upstream(FaultyUpstream):
    async def answer(self, request):
        self.raw = await request.body()
        return await super().answer(request)


def through_proxy(facts, path, request):
    """Return the bytes that the upstream gets."""
    upstream = Upstream()
    upstream.facts, upstream.answers = facts, [{"content": "Hi"}]
    with serving(upstream) as behind, serving(routes.create(behind, Options())) as url:
        assert httpx2.post(url.removesuffix("/v1") + path, content=request).status_code == 200
    return upstream.raw


def test_the_proxy_sends_the_clients_own_bytes_unless_the_template_needs_others():
    request = json.dumps({"model": "m", "input": list(codex())[3]["input"]}, indent=3).encode()
    for template, vision in itertools.product((TAKES_ALL, REFUSES_LATE), (True, False)):
        facts = {"/props": {"chat_template": template, "modalities": {"vision": vision}}}
        sent = through_proxy(facts, "/v1/responses", request)
        assert (sent == request) == (template == TAKES_ALL and vision)
        assert (PNG.encode() in sent) == vision
        assert sent.count(b'"developer"') == (3 if template == TAKES_ALL else 1)


@pytest.mark.parametrize("capabilities", [["completion"], ["completion", "vision"]])
def test_ollama_gets_the_safe_form_and_images_if_it_sees_them(capabilities):
    facts = {
        "/api/version": {"version": "0.24.0"},
        "/api/show": {"template": "", "capabilities": capabilities},
    }
    messages = [says("developer", "A"), says("user", "B") | {"images": [PNG]}, says("system", "C")]
    request = json.dumps({"model": "m", "messages": messages, "stream": False})
    system, user = json.loads(through_proxy(facts, "/api/chat", request))["messages"]
    assert system == says("system", "A")
    assert user["content"].endswith(reminder("C"))
    assert ("images" in user) == ("vision" in capabilities)


def test_a_template_that_refuses_an_empty_answer_is_found_out():
    refusal = (
        "{% for m in messages if not (m.content or m.tool_calls) %}{{ raise_exception('') }}{% endfor %}"
    )
    assert takes_of(TAKES_ALL).empty_answers
    assert not takes_of(refusal + TAKES_ALL).empty_answers
