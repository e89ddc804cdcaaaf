import pytest

from needleroute.finetune.example_files import ExampleError, read_example_file
from needleroute_runtime.datasets import Example
from needleroute_runtime.tools import ToolSpec

TOOLS = [
    ToolSpec(id=f"{server}__{name}", server=server, name=name)
    for server, name in (("mail", "send"), ("chat", "send"), ("files", "read"))
]


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "examples").write_bytes(content if type(content) is bytes else content.encode())
        return read_example_file(tmp_path / "examples", TOOLS)

    return read


@pytest.mark.parametrize(
    "content",
    [
        'request,tool\n"open it, Zoë",read\n',
        '\ufeffRequest , Tool\r\n"open it, Zoë" , files__read \r\n,\r\n',
        "My examples\n\ntool;note;request\nfiles/read;;open it, Zoë\n",
        "query\tgold\nopen it, Zoë\tREAD",
        '\ufeff{"request": "open it, Zoë", "tool": "read"}\r\n\r\n',
        '{"id": 1, "query": "open it, Zo\\u00eb", "gold": ["files/read"]}',
    ],
)
def test_files_as_people_save_them_read_alike(read, content):
    assert read(content) == [Example("open it, Zoë", ("files__read",))]


def test_arguments_become_lists_of_acceptable_values(read):
    [example] = read('request,tool,arguments\nopen a,read,"{""path"": ""a""}"')
    assert example.arguments == {"path": ["a"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("request,tool\nhello,send", "line 2: 'send' could be chat__send or mail__send"),
        ("request,tool\nhello,write", "line 2: no tool is called 'write'"),
        ("request,tool\nhello, you,read", "line 2: there are more cells than columns"),
        ("request,tool\n,read", "line 2: `request` is missing"),
        ("hello,read", "no header row"),
        ('{"request": "a", "tool": "read"}\n{"request": ', "line 2: each line must be"),
        ("request,tool\nZoë,read".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(ExampleError, match=message):
        read(content)
