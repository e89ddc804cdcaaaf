import json

from hypothesis import given, settings
from hypothesis import strategies as st

from needleroute.clients.editing import edit_servers
from needleroute.config.jsonc import to_json

NAMES = ["a", "b,", "c}", 'd"//']


def test_comments_and_layout_survive():
    before = """{
\t// Mine.
\t"servers": {
\t\t"a": {"command": "x"}, // About a.
\t\t/* b, then c */
\t\t"b": {"command": "y"},
\t\t"c": {
\t\t\t"command": "z"
\t\t}
\t},
\t"other": [1.10,  2]
}""".replace("\n", "\r\n")
    after = """{
\t// Mine.
\t"servers": {
\t\t"new": {
\t\t\t"command": "n"
\t\t},
\t\t"a": {"command": "x"} // About a.
\t\t/* b, then c */
\t},
\t"other": [1.10,  2]
}""".replace("\n", "\r\n")
    assert edit_servers(before, "json", ["servers"], ["b", "c"], {"new": {"command": "n"}}) == after


def test_toml_keeps_the_comments_around_a_removed_table():
    before = """[s]
inline = {command = "x"}
[s."a b"]
args = [
  [1],[2],
]
[s."a b".env]
K = "v"

# About the rest.
[rest] # Here.
n = 1.10
"""
    after = """[s]

# About the rest.
[rest] # Here.
n = 1.10

[s.new]
command = "n"
"""
    assert (
        edit_servers(before, "toml", ["s"], ["a b", "inline"], {"new": {"command": "n"}}) == after
    )


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(NAMES), unique=True),
    st.sets(st.sampled_from(NAMES)),
    st.sets(st.sampled_from(NAMES), max_size=2),
    st.sampled_from(["", " ", "\n  ", "/* , } */", " // ,\n"]),
    st.booleans(),
)
def test_any_edit_changes_only_those_servers(present, remove, add, gap, trailing_comma):
    members = f"{gap},{gap}".join(f'{json.dumps(name)}{gap}:{gap}{{"x": [1]}}' for name in present)
    members += "," * (trailing_comma and bool(present))
    text = f'{gap}{{"z": {{"s": 1}},{gap}"m": {{"s":{gap}{{{gap}{members}{gap}}}}}}}'
    edited = edit_servers(text, "json", ["m", "s"], remove, dict.fromkeys(add, 2))
    servers = {name: {"x": [1]} for name in present if name not in remove} | dict.fromkeys(add, 2)
    parse = (
        json.loads if "/" not in gap and not trailing_comma else lambda t: json.loads(to_json(t))
    )
    assert parse(edited) == {"z": {"s": 1}, "m": {"s": servers}}
