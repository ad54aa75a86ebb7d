"""Properties of the editor, on random templates and on chats that it has never tried."""

import json
from copy import deepcopy

import pytest
from jinja2 import nodes

from tests.templates.generated import Generated, rendered
from tokmend.tokenizer.chat.editing import history, layout, masking, messages, prompts, repairs
from tokmend.tokenizer.chat.editing.layout import Tag
from tokmend.tokenizer.chat.editing.source import Source
from tokmend.tokenizer.chat.masks import TurnFinder
from tokmend.tokenizer.chat.rendering import Renderer
from tokmend.tokenizer.chat.sandbox import GENERATION_TAG, environment


def seeds(quick):
    more = (pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(quick, 60))
    return pytest.mark.parametrize("seed", [*range(quick), *more])


def with_messages(chat, change):
    changed = deepcopy(chat)
    for message in changed["messages"]:
        change(message)
    return changed


def null_beside_calls(message):
    if "tool_calls" in message:
        message["content"] = None


def arguments_as_text(message):
    for call in (call["function"] for call in message.get("tool_calls", ())):
        call["arguments"] = json.dumps(call["arguments"], ensure_ascii=False)


def as_developer(message):
    message["role"] = message["role"].replace("system", "developer")


def in_two_parts(message):
    halves = message["content"][:2], message["content"][2:]
    message["content"] = [{"type": "text", "text": half} for half in halves]


@seeds(12)
def test_each_expression_is_found_at_its_place(seed):
    source = Source(Generated(seed).text)
    placed = [node for node in source.tree.find_all(nodes.Expr) if source.text_of(node)]
    assert len(placed) > 10
    for node in (node for node in placed if getattr(node, "ctx", "load") == "load"):
        assert environment().parse(f"{{{{ {source.text_of(node)} }}}}").body[0].nodes == [node]


@seeds(12)
def test_a_tag_that_writes_nothing_changes_no_chat_wherever_it_goes(seed):
    template = Generated(seed)
    source = Source(template.text)
    edges = [
        side(source, statement)
        for statement in source.statements()
        for side in (layout.before, layout.after)
    ]
    places = template.random.sample(edges, 8)
    edited = layout.with_tags(source, [(place, [Tag("set unused = 1")]) for place in places])
    for chat in template.chats(4):
        assert rendered(edited, chat)[0] == template.meant(chat)[0]


@seeds(8)
def test_the_mask_covers_what_the_model_writes(seed):
    template = Generated(seed)
    edited = masking.add_assistant_mask(template.finder).text
    for chat in template.chats():
        assert rendered(edited, chat) == template.meant(chat)
        # Some servers delete the tags.
        assert rendered(GENERATION_TAG.sub("", edited), chat)[0] == template.meant(chat)[0]


@seeds(2)
@pytest.mark.parametrize(
    ("fault", "repair", "change"),
    [
        ("null", repairs.accept_null_content, null_beside_calls),
        ("object", repairs.accept_object_arguments, arguments_as_text),
        ("twice", repairs.accept_string_arguments, arguments_as_text),
        ("repr", repairs.write_objects_as_json, arguments_as_text),
        ("always", prompts.write_header_on_request, arguments_as_text),
        ("", messages.accept_developer, as_developer),
        ("", messages.accept_typed_content, in_two_parts),
    ],
)
def test_a_mended_template_writes_what_was_meant(seed, fault, repair, change):
    template = Generated(seed, fault)
    edited = repair(template.renderer).text
    for chat in template.chats():
        other = with_messages(chat, change)
        assert rendered(edited, chat)[0] == template.meant(chat)[0]
        assert rendered(edited, other)[0] == template.meant(other if fault == "null" else chat)[0]
    # An owner must be able to read the diff.
    assert len(set(template.text.splitlines()) - set(edited.splitlines())) <= 2


@pytest.mark.parametrize("result", [7, 2.5, {"a": "b"}, [{"a": "b"}], [1, 2]])
def test_typed_content_leaves_other_tool_results_as_they_were(result):
    text = (
        "{% for m in messages %}<{{ m.role }}>"
        "{{ m.content | tojson if m.role == 'tool' else m.content }}</s>{% endfor %}"
    )
    edited = messages.accept_typed_content(Renderer(text, {})).text
    chat = {"messages": [{"role": "tool", "content": result}]}
    assert rendered(edited, chat) == rendered(text, chat)


def test_a_repair_need_not_mend_results_that_are_not_text():
    text = (
        "{{ tools | map(attribute='function') | tojson if tools }}"
        "{% for m in messages %}{{ '<' + m.role + '>' + m.content }}</s>{% endfor %}"
    )
    edited = repairs.avoid_forbidden_operations(Renderer(text, {})).text
    assert edited == text.replace("| tojson", "| list | tojson")


@seeds(3)
def test_a_missing_prompt_is_added(seed):
    template = Generated(seed, "no-prompt")
    header = f"{template.opening}assistant{template.lead}"
    edited = prompts.add_header(template.renderer, header).text
    for chat in template.chats():
        assert rendered(edited, chat)[0] == template.meant(chat)[0]


@seeds(3)
def test_a_longer_chat_comes_to_extend_each_of_its_prompts(seed):
    template = Generated(seed, "history")
    edited = history.preserve_prefix(template.renderer).text
    for chat in template.chats():
        roles = [message["role"] for message in chat["messages"]]
        for end in (number for number, role in enumerate(roles) if role == "assistant"):
            asked = chat | {"messages": chat["messages"][:end], "add_generation_prompt": True}
            assert rendered(edited, chat)[0].startswith(rendered(edited, asked)[0])
            if "assistant" not in roles[:end]:
                assert rendered(edited, asked) == rendered(template.text, asked)


@seeds(2)
def test_a_sound_template_needs_no_repair(seed):
    renderer = Generated(seed).renderer
    for repair in (
        *(repairs.accept_null_content, repairs.accept_object_arguments, repairs.escape_arguments),
        *(repairs.accept_string_arguments, repairs.accept_sparse_tools, history.preserve_prefix),
    ):
        assert repair(renderer) is None


@pytest.mark.parametrize(
    ("turn", "ending", "replies"),
    [
        # The stop token is written by the next turn, or after the last.
        (
            "{{ '' if loop.first else eos_token }}{{ '<' + m.role + '>' + m.content }}",
            "{{ eos_token }}{{ '<assistant>' if add_generation_prompt }}",
            ["b</s>", "d</s>"],
        ),
        # Only the chat's end has one.
        (
            "{{ '<' + m.role + '>' + m.content }}",
            "{{ '<assistant>' if add_generation_prompt }}{% if not add_generation_prompt %}"
            "{{ eos_token }}{% endif %}",
            ["b", "d</s>"],
        ),
    ],
)
def test_the_mask_reaches_a_stop_token_outside_its_turn(turn, ending, replies):
    text = "{% for m in messages %}" + turn + "{% endfor %}" + ending
    finder = TurnFinder(Renderer(text, {"eos_token": "</s>"}), frozenset({"</s>"}))
    turns = zip(("user", "assistant") * 2, "abcd", strict=True)
    chat = {"messages": [{"role": role, "content": said} for role, said in turns]}
    edited = masking.add_assistant_mask(finder).text
    assert rendered(edited, chat | {"eos_token": "</s>"})[1] == replies


def test_moving_the_tags_leaves_a_comment_that_mentions_them():
    comment = "{# The {% generation %} block\n   is for training. #}"
    answer = "{% generation %}{{ m.content }}{% endgeneration %}</s>"
    turn = (
        "{{ m.role }}:{% if m.role == 'assistant' %}"
        + answer
        + "{% else %}{{ m.content }}{% endif %}"
    )
    prompt = "{% if add_generation_prompt %}assistant:{% endif %}"
    text = comment + "{% for m in messages %}" + turn + "{% endfor %}" + prompt
    finder = TurnFinder(Renderer(text, {"eos_token": "</s>"}), frozenset({"</s>"}))
    edited = masking.add_assistant_mask(finder).text
    assert edited.startswith(comment) and "</s>{% endgeneration %}" in edited
