import pytest

from needleroute_runtime.grounding import is_grounded

REQUEST = 'Copy /etc/hosts to "old notes" by 3 May 2025, 5% at a time, in twelve parts'
SCHEMA = {
    "properties": {
        "value": {},
        "mode": {"enum": ["fast", "safe"]},
        "limit": {"type": "integer", "default": 50},
        "options": {"properties": {"level": {"enum": ["high"]}}},
    }
}


@pytest.mark.parametrize(
    "arguments",
    [
        *({"value": each} for each in ["/etc/hosts", "old notes", "2025-05-03", 12, 0.05, True]),
        {"value": ["old notes", 5], "mode": "safe", "limit": 50, "options": {"level": "high"}},
        {"value": {"parts": 12}},
    ],
)
def test_values_from_the_request_or_the_schema_are_grounded(arguments):
    assert is_grounded(arguments, SCHEMA, REQUEST)


@pytest.mark.parametrize(
    "value",
    ["/etc", "/ETC/hosts", "note", "", "safe", "2025-03-05", 7, ["old", "new"], {"invented": 12}],
)
def test_anything_else_is_not(value):
    assert not is_grounded({"value": value}, SCHEMA, REQUEST)
