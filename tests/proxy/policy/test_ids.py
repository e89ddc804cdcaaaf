import re

from hypothesis import given, settings
from hypothesis import strategies as st

from needleroute.policy.ids import ToolIds

seeded = settings(derandomize=True, max_examples=300, deadline=None, database=None)
pieces = st.sampled_from(["a", "b", "_", "__", " ", "/", ".", "日", "x" * 30])
names = st.lists(pieces, min_size=1, max_size=4).map("".join)


def test_an_ordinary_id_is_the_server_and_the_name():
    ids = ToolIds(["git", "Brave Search", "my__server"])
    assert ids("git", "git.log-1") == "git__git.log-1"
    assert ids("git", "x" * 59) == "git__" + "x" * 59
    assert ids("Brave Search", "web") == "Brave_Search__web"
    assert ids("my__server", "a__b") == "my__server__a__b"


def test_shortened_ids_are_the_same_in_every_release():
    assert (
        ToolIds(["git"])("git", "x" * 60) == "git__xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx_8732de00"
    )


def test_a_server_cannot_take_anothers_id():
    ids = ToolIds(["a", "a__b"])
    assert ids("a__b", "c") == "a__b__c" != ids("a", "b__c")


@seeded
@given(st.sets(names, min_size=1, max_size=6), st.sets(names, min_size=1, max_size=12))
def test_ids_are_short_safe_unique_and_independent_of_order(servers, tools):
    pairs = [(server, tool) for server in servers for tool in tools]
    forward, backward = ToolIds(sorted(servers)), ToolIds(sorted(servers, reverse=True))
    made = [forward(*pair) for pair in pairs]
    assert all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", each) for each in made)
    assert len(set(made)) == len(pairs)
    assert made[::-1] == [backward(*pair) for pair in reversed(pairs)]
