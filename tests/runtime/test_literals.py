import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needleroute_runtime.literals import iso_date, split_words


@pytest.mark.parametrize(
    "word",
    [
        *("/some/path", "~/.config/app.toml", "../up/", r"C:\Users\ana\notes.txt", ".env"),
        *("https://example.com/a?b=1&c=2#top", "ana@example.com", "2025-03-14T09:30:00", "don't"),
        *("/srv/.cache/données.db", "-3.5", "1,200.50", "2.5 million", "v1.2.3"),
    ],
)
def test_a_value_is_one_word_without_the_punctuation_around_it(word):
    assert [each.text for each in split_words(f"see ({word}), ok.")] == [
        "see",
        "(",
        word,
        *"),",
        "ok",
        ".",
    ]


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("1,200.50 and 1,2,3", [1200.5, 1, 2, 3]),
        ("-4 or .5 or 1e-6", [-4, 0.5, 1e-6]),
        ("10kg, a 5-star, the 3rd, 20m/s", [10, 5, 3, 20]),
        ("twenty five, six-sided, two million, $1.5M", [25, 6, 2_000_000, 1_500_000]),
        ("10-20, 1/2, 5k, 2^8, v2, 1.2.3, one-third, −4, ٣", []),
    ],
)
def test_numbers_are_read_only_where_they_are_plain(text, numbers):
    assert [word.number for word in split_words(text) if word.number is not None] == numbers


@pytest.mark.parametrize(
    ("text", "date"),
    [
        ("March 5th, 2025", "2025-03-05"),
        ("the 5th of Sept. 2025", "2025-09-05"),
        ("February 30, 2025", None),
        ("March 5", None),
        ("03/05/2025", None),
    ],
)
def test_only_whole_unambiguous_dates_are_read(text, date):
    assert iso_date(text) == date


@settings(derandomize=True, deadline=None)
@given(st.text() | st.text("19.,-e/ k$"))
def test_the_words_are_the_whole_text_less_its_spaces(text):
    words = split_words(text)
    assert all(text[word.start : word.end] == word.text for word in words)
    assert "".join("".join(word.text for word in words).split()) == "".join(text.split())
