import socket

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from needleroute.schemas import MAX_MESSAGE, schema_problem, validation_error

DRAFT_7 = "http://json-schema.org/draft-07/schema#"
EXPLOSIVE = "^(a|a)+$"
TREE = {"type": "object", "properties": {"child": {"$ref": "#"}, "size": {"type": "integer"}}}


def nested(depth, leaf):
    return {"child": nested(depth - 1, leaf)} if depth else leaf


def test_the_message_names_the_place():
    assert validation_error(TREE, nested(30, {"size": 1})) is None
    message = validation_error(TREE, nested(1, {"size": "big"}))
    assert message == "$.child.size: 'big' is not of type 'integer'"


def test_the_declared_dialect_is_used():
    pair = {"$schema": DRAFT_7, "items": [{"type": "string"}, {"type": "integer"}]}
    assert validation_error(pair, ["a", 1]) is None
    assert "integer" in validation_error(pair, ["a", "b"])


def test_properties_may_be_named_like_keywords():
    schema = {"properties": {"$schema": {"type": "string"}, "patternProperties": {"minimum": 3}}}
    assert "string" in validation_error(schema, {"$schema": 1})
    assert "minimum" in validation_error(schema, {"patternProperties": 1})


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\p{L}+$", "Ünï", "a1"),
        (r"^(?!\.)[\w.]+@\w+$", "a@b", ".a@b"),
        ("^.{1,999999}$", "a", ""),
    ],
)
def test_patterns_that_real_servers_use(pattern, good, bad):
    assert validation_error({"pattern": pattern}, good) is None
    assert "does not match" in validation_error({"pattern": pattern}, bad)


def test_a_remote_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        assert "not part of it" in validation_error({"$ref": url}, {})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


DOUBLING = {str(n): {"allOf": [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(40)} | {"40": {}}


@pytest.mark.parametrize(
    ("schema", "value", "cause"),
    [
        ({"pattern": EXPLOSIVE}, "a" * 60 + "!", "takes more than"),
        ({"items": {"$schema": DRAFT_7, "pattern": EXPLOSIVE}}, ["a" * 60 + "!"], "takes more"),
        ({"patternProperties": {EXPLOSIVE: {}}}, {"a" * 60 + "!": 1}, "takes more than"),
        ({"$ref": "#/$defs/0", "$defs": DOUBLING}, 1, "takes more than"),
        ({"pattern": "((a{999}){999}){999}"}, "a", "too deeply"),
        ({"$ref": "#"}, 1, "too deeply"),
        (TREE, nested(500, {}), "too deeply"),
        ({"type": "dict"}, {}, "malformed"),
        ({"pattern": "("}, "a", "malformed"),
    ],
    ids=range(9),
)
def test_what_cannot_be_checked_is_refused(schema, value, cause, monkeypatch):
    if cause.startswith("takes"):
        monkeypatch.setattr("needleroute.schemas.MAX_CPU_SECONDS", 0.05)
    assert cause in validation_error(schema, value)


def test_large_values_are_checked_and_reported_briefly():
    assert validation_error({"uniqueItems": True}, [{"n": n} for n in range(20_000)]) is None
    assert len(validation_error({"type": "integer"}, "x" * 10**6)) <= MAX_MESSAGE + 1


def test_a_schema_can_be_checked_by_itself():
    for sound in (TREE, {"$schema": DRAFT_7, "items": [{"$ref": "#/items/1"}, {"pattern": "a"}]}):
        assert schema_problem(sound) is None
    assert "required" in schema_problem({"required": True})
    assert "not part of it" in schema_problem({"items": {"$ref": "#/$defs/absent"}})


VALUES = st.recursive(
    st.sampled_from([None, True, False, 0, 1, 1.0, "a"]),
    lambda items: st.lists(items) | st.dictionaries(st.text("ax.|", max_size=2), items),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(VALUES, st.sampled_from(["additionalProperties", "unevaluatedProperties"]))
def test_replaced_keywords_agree_with_jsonschema(value, closing):
    patterns = {"^x": {"type": "integer"}, r"\.$": {"$ref": "#"}}
    schema = {"patternProperties": patterns, closing: False, "uniqueItems": True}
    assert (validation_error(schema, value) is None) == Draft202012Validator(schema).is_valid(value)
