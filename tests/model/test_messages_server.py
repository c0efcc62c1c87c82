"""The scripted server, as the SDK sees it."""

import json

import anthropic
import pytest

from onlyif.testing import MessagesServer, Refusal, Stall, ToolUse, extracted


@pytest.fixture
def api():
    with MessagesServer() as server, anthropic.Anthropic(api_key="key", base_url=server.url) as client:

        def ask(prompt, text="Hello", **options):
            headers = {"x-onlyif-prompt": prompt} if prompt else {}
            messages = [{"role": "user", "content": text}]
            return client.messages.create(
                model="m", max_tokens=9, messages=messages, extra_headers=headers, **options
            )

        server.ask = ask
        yield server


def test_replies_come_in_order_and_the_last_repeats(api):
    api.script("greet", "one", Stall(0.01, "two"), lambda request: request.text)
    replies = [api.ask("greet", system="Be kind.") for _ in range(4)]
    assert [reply.content[0].text for reply in replies] == ["one", "two", *["Be kind.\nHello"] * 2]
    assert sum(reply.usage.input_tokens for reply in replies) == api.input_tokens == 16
    assert (len(api.calls("greet")), api.calls("other")) == (4, [])


def test_a_forgotten_or_broken_script_is_named_and_not_retried(api):
    api.script("broken", lambda request: 1 / 0)
    for prompt, complaint in [("greet", "No reply is scripted for greet"), ("broken", "ZeroDivisionError")]:
        with pytest.raises(anthropic.BadRequestError, match=complaint):
            api.ask(prompt)
    assert len(api.requests) == 2


def test_the_engines_own_prompts_need_no_script(api):
    def said(*arguments):
        return json.loads(api.ask(*arguments).content[0].text)

    assert said("phrase", "Reword <wording>\nHi {name}\n</wording>") == {"text": "Hi {name}"}
    assert said("extract") == extracted(kind="other")
    api.script(
        "extract", {"mood": "angry"}, extracted(sizes=[1], requests={"move": {"day": "Monday"}}), Refusal
    )
    assert said("extract") == extracted(kind="other", mood="angry")
    second = said("extract")
    assert second["changes"] == [{"field": "sizes", "value": "[1]"}]
    assert second["requests"] == [{"flow": "move", "changes": [{"field": "day", "value": "Monday"}]}]
    assert api.ask("extract").stop_reason == "refusal"


def test_another_framework_can_be_sent_a_tool_call(api):
    api.script("*", ToolUse("find_order", {"id": "4522"}))
    reply = api.ask(None)
    assert (reply.stop_reason, reply.content[0].name, reply.content[0].input) == (
        "tool_use",
        "find_order",
        {"id": "4522"},
    )
