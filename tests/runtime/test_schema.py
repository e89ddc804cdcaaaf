import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needleroute_runtime.filler.slots import MAX_SLOTS, slots_of
from needleroute_runtime.needle.prompt import flat_tool, serialise
from needleroute_runtime.schema import choices_of, parameters, type_of
from needleroute_runtime.tools import ToolSpec


@pytest.mark.parametrize(
    ("schema", "kind", "choices"),
    [
        ({"type": ["null", "integer"]}, "integer", []),
        ({"anyOf": [{"not": {}}, {"type": "number"}]}, "number", []),
        ({"oneOf": [{"const": "a"}, {"const": "b"}]}, "string", ["a", "b"]),
        ({"allOf": [{"$ref": "#/$defs/size"}]}, "integer", [1, 2]),
        ({"$ref": "https://example.com/remote"}, "string", []),
        ({"$ref": "#/$defs/loop"}, "string", []),
        ({"items": {}}, "array", []),
        (True, "string", []),
    ],
)
def test_a_parameter_is_read_through_unions_and_references(schema, kind, choices):
    definitions = {
        "size": {"type": "integer", "enum": [1, 2, None]},
        "loop": {"$ref": "#/$defs/loop"},
    }
    (parameter,) = parameters({"properties": {"p": schema}, "$defs": definitions})
    assert (type_of(parameter.schema), choices_of(parameter.schema)) == (kind, choices)


def test_nested_objects_become_slots_and_recursion_ends():
    schema = {
        "properties": {"name": {"type": "string"}, "parent": {"$ref": "#"}},
        "required": ["name"],
    }
    assert [(".".join(slot.path), slot.kind, slot.required) for slot in slots_of(schema)] == [
        ("name", "text", True),
        ("parent.name", "text", False),
        ("parent.parent.name", "text", False),
        ("parent.parent.parent", "opaque", False),
    ]


def test_a_schema_that_multiplies_itself_is_given_up_on():
    assert slots_of({"properties": {str(n): {"$ref": "#"} for n in range(1000)}}) is None


KEYWORDS = [
    "properties",
    "items",
    "anyOf",
    "$ref",
    "type",
    "enum",
    "const",
    "required",
    "description",
]
LEAVES = st.sampled_from([None, True, 3, "#", "#/properties/items", "array", "object", "integer"])
SCHEMAS = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), inner),
    max_leaves=20,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.dictionaries(st.sampled_from(KEYWORDS), SCHEMAS))
def test_any_schema_converts_and_keeps_its_parameter_names(properties):
    schema = {"properties": properties}
    flat = flat_tool(ToolSpec(id="t", server="", name="t", input_schema=schema), "t")
    assert list(flat["parameters"]) == list(properties)
    assert serialise(flat).isascii()
    if (slots := slots_of(schema)) is not None:
        assert len(slots) <= MAX_SLOTS
        assert {slot.path[0] for slot in slots} == properties.keys()
