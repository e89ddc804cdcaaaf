"""An MCP server that starts at once and lists the tools in a JSON file. Calls echo their name."""

import json
import sys
from pathlib import Path


def tool(name, description="", **fields):
    return {"name": name, "description": description, "inputSchema": {"type": "object"}, **fields}


def listed_server(path, tools, instructions=""):
    """Write the file, and return the server's entry for a config."""
    path.write_text(json.dumps({"tools": tools, "instructions": instructions}))
    return {"command": sys.executable, "args": ["-S", __file__, str(path)]}


def answer(request, listing):
    match request["method"]:
        case "initialize":
            return {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "listed", "version": "1"},
                "instructions": listing["instructions"],
            }
        case "tools/list":
            return {"tools": listing["tools"]}
        case "tools/call":
            return {"content": [{"type": "text", "text": f"ran {request['params']['name']}"}]}
    return None


if __name__ == "__main__":
    listing = json.loads(Path(sys.argv[1]).read_text())
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = answer(request, listing)
            body = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **body}), flush=True)
