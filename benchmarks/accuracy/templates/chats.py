"""The judge's own chats. They share no text with those that tokmend tries."""

import json

AWKWARD = 'it\'s "cold"\nin D:\\north Tromsø'


def tool(**fields):
    return {"type": "function", "function": {"name": "get_weather", **fields}}


def schema(**properties):
    return {"type": "object", "properties": properties, "required": ["city"]}


CITY = {"type": "string", "description": "Its name."}
WEATHER = tool(description="Tells the weather.", parameters=schema(city=CITY))
NULLABLE = {"type": ["integer", "null"], "description": "How far ahead."}
NESTED = {"type": "object", "description": "Of the report.", "properties": {"unit": CITY}}


def message(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(*cities, content="", encode=dict):
    calls = [
        {
            "id": f"abcdefgh{number}",
            "type": "function",
            "function": {"name": "get_weather", "arguments": encode({"city": city})},
        }
        for number, city in enumerate(cities)
    ]
    return message("assistant", content, tool_calls=calls)


def result(content, number=0):
    return message("tool", content, name="get_weather", tool_call_id=f"abcdefgh{number}")


def reasoned(turn, thought):
    return turn | dict.fromkeys(("reasoning_content", "thinking"), thought)


def typed(turn):
    return turn | {"content": [{"type": "text", "text": turn["content"]}]}


SYSTEM = message("system", "Be brief with guests")
ASK, ASK_AGAIN = message("user", "Will it snow tonight"), message("user", "How about Sunday")
ANSWER, ANSWER_AGAIN = (
    message("assistant", "Light flakes only"),
    message("assistant", "Clear skies"),
)
RESULT = result("Minus four degrees")
TALK = [ASK, ANSWER, ASK_AGAIN, ANSWER_AGAIN]


def using(call, offered=WEATHER):
    return [ASK, call, RESULT, ANSWER], [offered]


# Each chat's messages and tools.
CHATS = {
    "question": ([ASK], None),
    "answer": ([ASK, ANSWER], None),
    "follow-up": (TALK[:3], None),
    "system": ([SYSTEM, *TALK], None),
    "reasoning": (
        [ASK, reasoned(ANSWER, "Clouds gather"), ASK_AGAIN, reasoned(ANSWER_AGAIN, "Wind drops")],
        None,
    ),
    "tools": ([SYSTEM, ASK, ANSWER], [WEATHER]),
    "call": ([ASK, calling("Bergen"), RESULT, ANSWER, ASK_AGAIN, ANSWER_AGAIN], [WEATHER]),
    "last call": ([ASK, calling("Bergen")], [WEATHER]),
    "call with text": using(calling("Bergen", content="One moment please")),
    "parallel calls": (
        [ASK, calling("Bergen", "Kiruna"), RESULT, result("Heavy fog", 1), ANSWER],
        [WEATHER],
    ),
    "null content": using(calling("Bergen", content=None)),
    "string arguments": using(calling("Bergen", encode=json.dumps)),
    "awkward argument": using(calling(AWKWARD)),
    "object as a result": ([ASK, calling("Bergen"), result({"sky": "Overcast"})], [WEATHER]),
    "no description": ([ASK], [tool(parameters=schema(city={"type": "string"}))]),
    "no parameters": ([ASK], [tool(description="Tells the weather.")]),
    "rich schema": (
        [ASK],
        [tool(description="Forecasts.", parameters=schema(city=CITY, days=NULLABLE, form=NESTED))],
    ),
    "developer": ([SYSTEM | {"role": "developer"}, *TALK], None),
    "typed content": (list(map(typed, [SYSTEM, *TALK])), None),
}
# The chat that each feature is about, and its plain equivalent.
EQUIVALENTS = {
    "developer": ("developer", CHATS["system"]),
    "typed-content": ("typed content", CHATS["system"]),
    "null-content": ("null content", using(calling("Bergen"))),
}


def words_of(turn):
    """Return the texts by which a message is found in a rendered chat."""
    content = turn["content"]
    content = content["sky"] if type(content) is dict else content
    texts = [
        turn.get("reasoning_content"),
        content[0]["text"] if type(content) is list else content,
    ]
    calls = json.dumps(turn.get("tool_calls"), ensure_ascii=False)
    texts += (city for city in ("Bergen", "Kiruna", "Tromsø") if city in calls)
    return [text for text in texts if text]
