import pytest

from needleroute_runtime.terms import clean, spell_out, terms


@pytest.mark.parametrize(
    ("identifier", "words"),
    [
        ("getHTTPResponse", "get http response"),
        ("list_pull-requests", "list pull requests"),
        ("listURLs", "list urls"),
        ("math.factorial", "math factorial"),
    ],
)
def test_names_are_split_into_words(identifier, words):
    assert spell_out(identifier) == words


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("listing branches", "list_branch"),
        ("github", "Search GitHub"),
        ("天气", "查询城市的天气预报"),
        ("погода", "Текущая ПОГОДА, в городе"),
        ("मौसम", "आज का मौसम"),
        ("cafe\u0301", "find a café"),
        ("ｆｉｌｅ", "read file"),
    ],
)
def test_a_query_shares_its_terms_with_the_text_in_any_script(query, text):
    assert terms(query)
    assert set(terms(query)) <= set(terms(text))


def test_combining_marks_do_not_split_a_word():
    assert terms("मौसम") == ["मौसम"]


def test_stop_words_and_punctuation_are_no_terms():
    assert terms("what is the ... ?!") == []


def test_clean_text_is_short_and_encodable():
    assert clean("a\n\n  b\ud800c" + "d" * 10_000_000, 6).encode() == b"a b cd"
