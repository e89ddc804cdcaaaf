"""A server that does what each test tells it to. Its options are one JSON argument."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from mini import MiniServer, Refusal, data, text

options = json.loads(sys.argv[1]) if len(sys.argv) > 1 else {}
if "starts_file" in options:
    with Path(options["starts_file"]).open("a") as starts:
        starts.write(f"{os.getpid()}\n")
if "tools_file" in options:
    options["tools"] = json.loads(Path(options["tools_file"]).read_text())
if Path(options.get("broken_while", "/no/such/file")).exists():
    sys.exit(f"cannot start; my key is {os.environ.get('API_KEY')}")
if options.get("stubborn"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
time.sleep(options.get("start_delay", 0))

server = MiniServer(options.get("eras", ["legacy"]), options.get("page_size", 100))
server.instructions = options.get("instructions")
READ = {"annotations": {"readOnlyHint": True}}
counter = 0
cancelled = []


def echo(call):
    """Return the arguments."""
    return data(**call.arguments)


for definition in options.get("tools", []):
    server.lists["tools"].append(definition)
    if isinstance(definition, dict) and isinstance(definition.get("name"), str):
        server.tools[definition["name"]] = echo
        server.quick_tools.add(definition["name"])
standard_from = len(server.lists["tools"])
server.tool(echo, quick=True, **READ)
server.tool(
    echo, name="save_note", description="Save a note.", annotations={"destructiveHint": False}
)
server.tool(
    echo, name="wipe_disk", description="Erase a disk.", annotations={"destructiveHint": True}
)


@server.tool(**READ)
def reply(call):
    """Answer with the given result or error."""
    if "error" in call.arguments:
        raise Refusal(**call.arguments["error"])
    return call.arguments["result"]


@server.tool(**READ)
def reply_raw(call):
    """Answer with a result made of repeated pieces of bytes, given as Latin-1."""
    result = b"".join(piece.encode("latin-1") * times for piece, times in call.arguments["pieces"])
    server.write(b'{"result":%s,"jsonrpc":"2.0","id":%d}' % (result, call.id))


@server.tool(**READ)
def inspect(call):
    """Report on this process."""
    global counter
    counter += 1
    return data(
        pid=os.getpid(),
        cwd=str(Path.cwd()),
        env=dict(os.environ),
        modern=call.modern,
        meta=call.meta,
        count=counter,
        cancelled=cancelled,
        watched=sorted(server.watched),
    )


@server.tool(**READ)
def work(call):
    """Take some time, with progress."""
    steps = call.arguments.get("steps", 1)
    for step in range(steps):
        call.progress(step, steps)
        if call.cancelled.wait(call.arguments.get("seconds", 0)):
            cancelled.append(call.arguments.get("tag"))
            return None
    return data(**call.arguments)


@server.tool(**READ)
def ask_user(call):
    """Ask the user for a favourite colour."""
    form = {"type": "object", "properties": {"colour": {"type": "string"}}}
    message = call.arguments.get("message", "Which colour?")
    question = {
        "method": "elicitation/create",
        "params": {"message": message, "requestedSchema": form},
    }
    if not call.modern:
        answers = [call.ask(q=question)["q"] for _ in range(call.arguments.get("rounds", 1))]
    else:
        answers = json.loads(call.params.get("requestState", "[]"))
        answers += call.params.pop("inputResponses", {}).values()
        if len(answers) < call.arguments.get("rounds", 1):
            call.ask(json.dumps(answers), q=question)
    return data(colours=[answer["content"]["colour"] for answer in answers])


@server.tool(**READ)
def ask_roots(call):
    """Ask for the roots."""
    return data(**call.ask(q={"method": "roots/list", "params": {}})["q"])


@server.tool(**READ)
def make_noise(call):
    """Log, and print what is not MCP."""
    call.log("debug", "detail")
    call.log("error", "trouble")
    sys.stderr.write("noise\n" * 200_000)
    server.write(b"banner \xff\n[1]\n{}\n" * call.arguments.get("lines", 1))
    return text("done")


@server.tool(**READ)
def grow(call):
    """Add an entry to a list, and say so."""
    kind, entry = call.arguments["kind"], call.arguments["entry"]
    server.lists[kind].append(entry)
    server.tools[entry["name"]] = echo
    server.announce(kind)
    return text("done")


@server.tool(**READ)
def touch(call):
    """Report a resource as updated."""
    server.touch(call.arguments["uri"])
    return text("done")


@server.tool(**READ)
def crash(call):
    """Leave a trace, and die without answering."""
    if "file" in call.arguments:
        with Path(call.arguments["file"]).open("a") as trace:
            trace.write("ran\n")
    print("out of cheese", file=sys.stderr, flush=True)
    os._exit(7)


@server.tool(**READ)
def breed(call):
    """Start processes that ignore SIGTERM: in our group, outside it, and with no environment."""
    command = ["/bin/sh", "-c", "trap '' TERM; exec sleep 120"]
    ways = [{}, {"start_new_session": True}, {"env": {}}]
    return data(pids=[os.getpid(), *(subprocess.Popen(command, **way).pid for way in ways)])


@server.prompt
def greet(call):
    message = f"{options.get('label')} greets {call.arguments.get('who')}"
    return {"messages": [{"role": "user", "content": {"type": "text", "text": message}}]}


def read_resource(call):
    uri = call.params["uri"]
    if not uri.startswith(
        (f"{options.get('label')}://", "common://", f"hidden://{options.get('label')}")
    ):
        raise Refusal(-32602 if call.modern else -32002, "Resource not found", data={"uri": uri})
    return {"contents": [{"uri": uri, "text": f"{options.get('label')} has {uri}"}]}


if label := options.get("label"):
    server.lists["resources"] += [{"name": n, "uri": f"{label}://{n}"} for n in ("a", "b", "c")]
    server.lists["resources"].append({"name": "common", "uri": "common://readme"})
    server.lists["resourceTemplates"].append({"name": "row", "uriTemplate": f"{label}://row/{{n}}"})
server.methods["resources/read"] = read_resource
server.methods["completion/complete"] = lambda call: {
    "completion": {"values": [label, *call.params["ref"].values()]}
}
if options.get("only_given_tools"):
    del server.lists["tools"][standard_from:]
if late_tool := options.get("late_tool"):
    list_tools = server.methods["tools/list"]

    def list_then_grow(call):
        server.send(id=call.id, result=list_tools(call))
        server.methods["tools/list"] = list_tools
        server.tool(echo, name=late_tool)
        server.announce("tools")

    server.methods["tools/list"] = list_then_grow
if reaction := options.get("on_probe"):
    server.eras = ["legacy", "modern"]
    server.methods["server/discover"] = lambda _: (
        os._exit(1) if reaction == "exit" else setattr(server, "_era", None)
    )
server.run()
if options.get("stubborn"):
    time.sleep(120)
