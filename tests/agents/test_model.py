"""The scripted model, as its makers' own clients see it."""

import contextlib
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pytest

from inorder_conformance._agents import asides
from inorder_conformance._agents.model import Model, Reply, ToolCall
from inorder_conformance._agents.tools import guesses

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}
CALLS = [ToolCall(f"call_{n}", "bash", json.dumps({"command": f'echo "é{n}"'})) for n in (1, 2)]
ASK = [{"role": "user", "content": "go"}]


def strictly(client, model, **options):
    """A client that checks each reply against its own types."""
    url = model.origin if client is anthropic.Anthropic else model.url
    options = {"max_retries": 0, "_strict_response_validation": True, **options}
    return client(base_url=url, api_key="dummy", **options)


class Chat:
    client = openai.OpenAI
    tools = ({"type": "function", "function": {"name": "bash", "parameters": SCHEMA}},)

    def ask(self, client, streamed, history=ASK, **more):
        arguments = {"model": "m", "messages": history, "tools": self.tools, **more}
        if not streamed:
            return client.chat.completions.create(**arguments).choices[0]
        with client.chat.completions.stream(**arguments) as stream:
            try:
                return stream.get_final_completion().choices[0]
            except openai.LengthFinishReasonError as error:
                return error.completion.choices[0]

    def events(self, client):
        return client.chat.completions.create(
            model="m", messages=ASK, tools=self.tools, stream=True
        )

    def read(self, choice):
        calls = [(c.id, json.loads(c.function.arguments)) for c in choice.message.tool_calls or ()]
        return choice.message.content, calls

    def cut(self, choice):
        return choice.finish_reason == "length"

    def answered(self, choice):
        results = [{"role": "tool", "tool_call_id": c.id, "content": c.id.upper()} for c in CALLS]
        return [*ASK, choice.message.to_dict(), *results]


class Responses:
    client = openai.OpenAI
    tools = ({"type": "function", "name": "bash", "parameters": SCHEMA},)
    results = tuple(
        {"type": "function_call_output", "call_id": c.id, "output": c.id.upper()} for c in CALLS
    )

    def ask(self, client, streamed, history=ASK, **more):
        arguments = {"model": "m", "input": history, "tools": self.tools, **more}
        if not streamed:
            return client.responses.create(**arguments)
        with client.responses.stream(**arguments) as stream:
            return list(stream)[-1].response

    def events(self, client):
        return client.responses.create(model="m", input=ASK, tools=self.tools, stream=True)

    def read(self, response):
        calls = [item for item in response.output if item.type == "function_call"]
        return response.output_text, [(c.call_id, json.loads(c.arguments)) for c in calls]

    def cut(self, response):
        return response.incomplete_details.reason == "max_output_tokens"

    def answered(self, response):
        return [*ASK, *(item.to_dict(warnings=False) for item in response.output), *self.results]


class Messages:
    client = anthropic.Anthropic
    tools = ({"name": "bash", "input_schema": SCHEMA},)

    def ask(self, client, streamed, history=ASK, **more):
        arguments = {"model": "m", "max_tokens": 99, "messages": history, "tools": self.tools}
        if not streamed:
            return client.messages.create(**arguments | more)
        with client.messages.stream(**arguments | more) as stream:
            return stream.get_final_message()

    def events(self, client):
        arguments = {"model": "m", "max_tokens": 99, "messages": ASK, "tools": self.tools}
        return client.messages.create(**arguments, stream=True)

    def read(self, message):
        return message.content[0].text, [(use.id, use.input) for use in message.content[1:]]

    def cut(self, message):
        return message.stop_reason == "max_tokens"

    def answered(self, message):
        results = [
            {"type": "tool_result", "tool_use_id": c.id, "content": c.id.upper()} for c in CALLS
        ]
        said = [block.to_dict() for block in message.content]
        return [*ASK, {"role": "assistant", "content": said}, {"role": "user", "content": results}]


@pytest.fixture(params=[Chat, Responses, Messages])
def api(request):
    return request.param()


@pytest.fixture
def pool():
    with ThreadPoolExecutor(1) as pool:
        yield pool


@pytest.fixture
def model(pool):
    with Model() as model:
        yield model


@pytest.fixture
def client(api, model):
    return strictly(api.client, model)


both_ways = pytest.mark.parametrize("streamed", [False, True])


@both_ways
@pytest.mark.parametrize("interleaved", [False, True])
def test_calls_arrive_and_their_results_are_read_back(
    api, model, client, pool, streamed, interleaved
):
    answer = pool.submit(api.ask, client, streamed)
    request = model.next(60)
    assert [(tool.name, tool.schema) for tool in request.tools] == [("bash", SCHEMA)]
    assert request.streamed == streamed
    request.reply(Reply("On it.", CALLS, interleaved))
    assert api.read(answer.result()) == ("On it.", [(c.id, json.loads(c.arguments)) for c in CALLS])

    last = pool.submit(api.ask, client, streamed, api.answered(answer.result()))
    request = model.next(60)
    shown = [(e.id, json.loads(e.arguments), e.result) for e in request.history.exchanges]
    assert shown == [(c.id, json.loads(c.arguments), c.id.upper()) for c in CALLS]
    request.reply(Reply("Done."))
    assert api.read(last.result()) == ("Done.", [])


@both_ways
def test_a_cut_call_ends_the_turn_for_length(api, model, client, pool, streamed):
    answer = pool.submit(api.ask, client, streamed)
    model.next(60).reply(Reply("", [ToolCall("call_1", "bash", '{"command": "ec', cut=True)]))
    assert api.cut(answer.result())


def test_a_stream_can_be_held_at_every_chunk(api, model, client, pool):
    arrived = threading.Semaphore(0)
    answer = pool.submit(lambda: [arrived.release() for _ in api.events(client)])
    stream = model.next(60).open(Reply("On it.", CALLS))
    events = [chunk for chunk in stream.chunks if chunk.data != "[DONE]"]
    for count in range(1, len(events) + 1):
        stream.send(count)
        assert arrived.acquire(timeout=60)
        assert not arrived.acquire(timeout=0.002)
    stream.finish()
    assert len(answer.result()) == len(events)


@both_ways
@pytest.mark.parametrize("how", ["drop", "fail"])
def test_a_broken_reply_is_an_error_to_the_client(api, model, client, pool, streamed, how):
    answer = pool.submit(api.ask, client, streamed)
    stream = model.next(60).open(Reply("", CALLS))
    stream.send(stream.after(0))
    getattr(stream, how)()
    if isinstance(api, Responses) and streamed and how == "fail":
        assert answer.result().error.code == "server_error"
    else:
        expected = "server had an error" if how == "fail" else "Connection error|peer closed"
        with pytest.raises(Exception, match=expected):
            answer.result()


def test_a_client_retries_after_429_and_500(api, model, pool):
    answer = pool.submit(api.ask, strictly(api.client, model, max_retries=2), False)
    model.next(60).refuse(429)
    model.next(60).refuse(500)
    model.next(60).reply(Reply("Done."))
    assert api.read(answer.result()) == ("Done.", [])


@both_ways
def test_a_request_that_cannot_call_is_answered_beside_the_story(api, model, client, streamed):
    never = {"type": "none"} if isinstance(api, Messages) else "none"
    for side in ({"tools": []}, {"tool_choice": never}):
        assert api.read(api.ask(client, streamed, **side)) == ("Scripted session", [])
    assert model.next(0) is None


def test_a_side_request_gets_the_form_that_it_asks_for(api, model, client):
    model.is_aside, model.answer_aside = lambda request: True, asides.answer
    typed = {"type": "json_schema", "schema": SCHEMA}
    form = {
        Chat: {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
        Responses: {"text": {"format": typed}},
        Messages: {"output_config": {"format": typed}},
    }[type(api)]
    assert api.read(api.ask(client, False, **form)) == ('{"command": "step"}', [])

    required = {"type": "any"} if isinstance(api, Messages) else "required"
    api.ask(client, False, tool_choice=required)
    assert asides.answer(model.asides[-1]).calls[0].arguments == '{"command": "step"}'


@both_ways
@pytest.mark.parametrize("kind", ["shell", "local_shell"])
def test_responses_own_shells_are_called_with_their_own_items(model, pool, kind, streamed):
    api, client, tools = Responses(), strictly(openai.OpenAI, model), [{"type": kind}]
    answer = pool.submit(api.ask, client, streamed, tools=tools)
    request = model.next(60)
    request.reply(Reply("", [guesses("shell", request.tools)[0].call("call_1", command="ls")]))
    (item,) = answer.result().output
    assert (item.type, item.call_id) == (f"{kind}_call", "call_1")

    output = [{"stdout": "notes"}] if kind == "shell" else "notes"
    result = {"type": f"{kind}_call_output", "call_id": "call_1", "output": output}
    pool.submit(api.ask, client, False, [item.to_dict(), result], tools=tools)
    request = model.next(60)
    (exchange,) = request.history.exchanges
    assert ('["ls"]' in exchange.arguments, "notes" in exchange.result) == (True, True)
    request.reply(Reply("Done."))


def test_token_counts_and_model_lists_are_answered(model):
    claude, gpt = strictly(anthropic.Anthropic, model), strictly(openai.OpenAI, model)
    assert claude.messages.count_tokens(model="m", messages=ASK, tools=Messages.tools).input_tokens
    assert gpt.responses.input_tokens.count(model="m", input="go").input_tokens
    assert [each.id for each in gpt.models.list()] == ["scripted"]
    assert model.next(0) is None


def test_responses_remembers_what_a_client_refers_to(model, pool):
    api, client = Responses(), strictly(openai.OpenAI, model)
    first = pool.submit(api.ask, client, False, "go")
    model.next(60).reply(Reply("", CALLS))
    references = [{"type": "item_reference", "id": item.id} for item in first.result().output]
    for history, more in (
        (api.results, {"previous_response_id": first.result().id}),
        ([*references, *api.results], {}),
    ):
        pool.submit(api.ask, client, False, history, **more)
        request = model.next(60)
        assert [each.result for each in request.history.exchanges] == ["CALL_1", "CALL_2"]
        request.reply(Reply("Done."))


def test_messages_holds_the_thread_of_anthropics_tool_runner(model, pool):
    @anthropic.beta_tool
    def bash(command: str) -> str:
        """Run a command."""
        return command.upper()

    runner = strictly(anthropic.Anthropic, model).beta.messages.tool_runner(
        model="m", max_tokens=99, messages=ASK, tools=[bash]
    )
    done = pool.submit(runner.until_done)
    for call in CALLS:
        model.next(60).reply(Reply("", [call]))
    request = model.next(60)
    assert [each.result for each in request.history.exchanges] == ['ECHO "É1"', 'ECHO "É2"']
    request.reply(Reply("Done."))
    assert done.result().content[0].text == "Done."


def test_a_custom_tool_takes_free_text(model, pool):
    tools = [{"type": "custom", "name": "apply_patch"}]
    answer = pool.submit(Responses().ask, strictly(openai.OpenAI, model), True, tools=tools)
    request = model.next(60)
    assert request.tools[0].schema is None
    request.reply(Reply("", [ToolCall("call_1", "apply_patch", "not\nJSON", free=True)]))
    assert answer.result().output[0].input == "not\nJSON"


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("/v1/chat/completions", b"{", 400),
        ("/v1/chat/completions", b'{"messages": [1]}', 400),
        ("/v1/responses", b'{"previous_response_id": "resp_x"}', 400),
        ("/v1/embeddings", b"{}", 404),
        ("/chat/completions?api-version=1", iter([b'{"messages"', b": []}"]), 200),
    ],
)
def test_odd_requests_get_an_answer(model, path, body, status):
    address = model.origin.removeprefix("http://")
    with contextlib.closing(http.client.HTTPConnection(address)) as connection:
        connection.request("POST", path, body)
        assert connection.getresponse().status == status
    assert len(model.declined) == (status != 200)
