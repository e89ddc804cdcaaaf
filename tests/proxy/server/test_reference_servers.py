"""The main job, end to end: the official SDK's client, the proxy and the reference servers."""

import subprocess
from contextlib import asynccontextmanager

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp.types import ElicitResult, ListRootsResult, Root

from tests.support.proxies import installed, npm_program

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def sdk_client(proxies, **options):
    program, *arguments = proxies.command("serve", "--fast")
    parameters = StdioServerParameters(command=program, args=arguments, env=proxies.env)
    async with Client(parameters, **options) as client:
        yield client


async def search(client, query):
    with anyio.fail_after(120):
        while True:
            answer = (await client.call_tool("search_tools", {"query": query})).structured_content
            if not answer["pending"]:
                return answer
            await anyio.sleep(0.1)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_client_finds_tools_by_describing_them_and_calls_them(proxies, tmp_path, mode):
    project = tmp_path / "project"
    subprocess.run(["git", "init", "--quiet", project], check=True)
    note = str(project / "note.txt")
    proxies.configure(
        {"name": "files", "command": [*npm_program("mcp-server-filesystem"), str(project)]},
        {
            "name": "memory",
            "command": npm_program("mcp-server-memory"),
            "env": {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")},
        },
        {"name": "git", "command": [installed("mcp-python/bin/mcp-server-git")]},
        {"name": "time", "command": [installed("mcp-python/bin/mcp-server-time")]},
    )
    ada = {"name": "Ada", "entityType": "person", "observations": ["wrote notes"]}
    steps = [
        (
            "write text to a new file",
            "files__write_file",
            {"path": note, "content": "héllo"},
            "note",
        ),
        ("read the contents of a text file", "files__read_text_file", {"path": note}, "héllo"),
        (
            "show the working tree status",
            "git__git_status",
            {"repo_path": str(project)},
            "note.txt",
        ),
        (
            "what time is it in Tokyo",
            "time__get_current_time",
            {"timezone": "Asia/Tokyo"},
            "+09:00",
        ),
        (
            "add people to the knowledge graph",
            "memory__create_entities",
            {"entities": [ada]},
            "Ada",
        ),
        ("search the knowledge graph", "memory__search_nodes", {"query": "Ada"}, "wrote notes"),
    ]
    call_tools = {
        "read": "call_read_tool",
        "write": "call_tool",
        "destructive": "call_destructive_tool",
    }

    async with sdk_client(proxies, mode=mode) as client:
        assert client.protocol_version == ("2025-11-25" if mode == "legacy" else "2026-07-28")
        listed = (await client.list_tools()).tools
        assert "files, memory, git, time" in listed[0].description
        for query, tool_id, arguments, expected in steps:
            answer = await search(client, query)
            assert answer["backend"] == "onnx"
            hit = next(hit for hit in answer["tools"][:3] if hit["id"] == tool_id)
            wrapped = {"tool": tool_id, "arguments": arguments}
            result = await client.call_tool(call_tools[hit["risk"]], wrapped)
            assert not result.is_error
            assert expected in result.content[0].text

        overwrite = {"tool": "files__write_file", "arguments": {"path": note, "content": "lost"}}
        refused = await client.call_tool("call_read_tool", overwrite)
        assert refused.is_error
        assert (project / "note.txt").read_text() == "héllo"


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_clients_roots_reach_the_filesystem_server(proxies, tmp_path, mode):
    async def roots(context):
        return ListRootsResult(roots=[Root(uri=tmp_path.as_uri())])

    proxies.configure({"name": "files", "command": npm_program("mcp-server-filesystem")})
    async with sdk_client(proxies, mode=mode, list_roots_callback=roots) as client:
        with anyio.fail_after(60):
            wrapped = {"tool": "files__list_allowed_directories"}
            while str(tmp_path) not in str(await client.call_tool("call_read_tool", wrapped)):
                await anyio.sleep(0.05)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_everything_server_works_in_direct_mode(proxies, mode):
    async def decline(context, params):
        return ElicitResult(action="decline")

    proxies.configure(
        {"name": "all", "command": npm_program("mcp-server-everything")}, mode="direct"
    )
    async with sdk_client(proxies, mode=mode, elicitation_callback=decline) as client:
        image = await client.call_tool("all__get-tiny-image", {})
        assert "image" in [block.type for block in image.content]
        asked = await client.call_tool("all__trigger-elicitation-request", {})
        assert "declined" in asked.content[0].text
        assert "all__get-sum" in [tool.name for tool in (await client.list_tools()).tools]
        resource = (await client.list_resources()).resources[0]
        assert (await client.read_resource(resource.uri)).contents[0].uri == resource.uri
        assert (await client.get_prompt("all__simple-prompt")).messages
