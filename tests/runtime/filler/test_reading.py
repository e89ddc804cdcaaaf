import pytest

from needleroute_runtime.filler.reading import read
from needleroute_runtime.filler.slots import slots_of
from needleroute_runtime.literals import split_words


def described(kind, description="", **keywords):
    return {"type": kind, "description": description, **keywords}


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        (described("integer"), "5.0", 5),
        (described("integer"), "5.5", None),
        (described("number", "Length in meters"), "5 meters", 5),
        (described("number", "Length in meters"), "5 km", None),
        (described("integer", "Timeout in ms"), "two minutes", None),
        (described("number", "In Celsius"), "70 degrees Fahrenheit", None),
        (described("number", "Rate as a decimal"), "7%", 0.07),
        (described("number", "Rate in percent"), "7%", 7),
        (described("number", "Rate"), "7%", None),
        (described("string", format="date"), "May 3, 2025", "2025-05-03"),
        (described("string", "As YYYY-MM-DD"), "tomorrow", None),
        (described("string", "As HH:MM"), "7 pm", None),
        (described("string", format="date-time"), "2025-05-03", None),
        (described("string", "Zone, e.g. 'Europe/Paris' or 'Asia/Dubai'"), "Tokyo", None),
        (described("string", "Currency (e.g., USD, EUR)"), "yen", None),
        (described("string", "Currency (e.g., USD, EUR)"), "JPY", "JPY"),
        (described("string"), "print(2", None),
        (described("array", items={"type": "number"}), "[1, 2.5, -3]", [1, 2.5, -3]),
        (
            described("array"),
            "red, 'salt and pepper', and dark blue",
            ["red", "salt and pepper", "dark blue"],
        ),
        (described("array", items={"enum": ["a1", "b2"]}), "A1 and c3", None),
    ],
)
def test_a_value_is_read_only_if_its_form_is_sure(schema, text, value):
    (slot,), words = slots_of({"properties": {"value": schema}}), split_words(text)
    assert read(slot, text, words, 0, len(words) - 1) == value
