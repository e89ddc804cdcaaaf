"""The tools, prompts and resources that the official conformance scenarios call by name."""

import json
import time

from mini import MiniServer, Refusal, text

server = MiniServer()
IMAGE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}
WORDS = {"type": "text", "text": "Some words."}
ROOTS = {"method": "roots/list", "params": {}}
SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": WORDS}], "maxTokens": 10},
}


def embedded(uri):
    return {
        "type": "resource",
        "resource": {"uri": uri, "mimeType": "text/plain", "text": "Inside."},
    }


def form(**properties):
    schema = {"type": "object", "properties": properties or {"name": {"type": "string"}}}
    return {
        "method": "elicitation/create",
        "params": {"message": "Well?", "requestedSchema": schema},
    }


def answering(name, result):
    server.tool(lambda call: result, name=f"test_{name}")


def asking(name, state=None, **questions):
    def tool(call):
        if call.params.get("requestState", state) != state:
            raise Refusal(-32602, "The requestState was tampered with")
        return text(f"state-ok {json.dumps(call.ask(state, **questions))}")

    server.tool(tool, name=f"test_{name}")


def saying(name, contents):
    def prompt(call):
        return {"messages": [{"role": "user", "content": content} for content in contents(call)]}

    prompt.__name__ = f"test_{name}"
    server.prompt(prompt)


answering("simple_text", {"content": [WORDS]})
answering("image_content", {"content": [IMAGE]})
answering("audio_content", {"content": [AUDIO]})
answering("embedded_resource", {"content": [embedded("test://embedded-resource")]})
answering("multiple_content_types", {"content": [WORDS, IMAGE, embedded("test://mixed")]})
answering("error_handling", {"content": [WORDS], "isError": True})

LETTERS = ["option1", "option2", "option3"]
TITLED = [{"const": f"value{n}", "title": f"Choice {n}"} for n in (1, 2, 3)]
asking("sampling", q=SAMPLE)
asking("elicitation", q=form())
asking("streaming_elicitation", q=form())
asking(
    "elicitation_sep1034_defaults",
    q=form(
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    ),
)
asking(
    "elicitation_sep1330_enums",
    q=form(
        untitledSingle={"type": "string", "enum": LETTERS},
        titledSingle={"type": "string", "oneOf": TITLED},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2", "opt3"], "enumNames": LETTERS},
        untitledMulti={"type": "array", "items": {"type": "string", "enum": LETTERS}},
        titledMulti={"type": "array", "items": {"anyOf": TITLED}},
    ),
)
asking("input_required_result_elicitation", user_name=form())
asking("input_required_result_sampling", capital_question=SAMPLE)
asking("input_required_result_list_roots", client_roots=ROOTS)
asking("input_required_result_request_state", "kept", confirm=form(ok={"type": "boolean"}))
asking("input_required_result_tampered_state", "signed", confirm=form(ok={"type": "boolean"}))
asking(
    "input_required_result_multiple_inputs",
    "kept",
    user_name=form(),
    greeting=SAMPLE,
    client_roots=ROOTS,
)
asking("input_required_result_capabilities", q=SAMPLE)


@server.tool
def test_input_required_result_multi_round(call):
    if call.params.get("requestState") != "second":
        call.ask("first", step1=form())
    return text(json.dumps(call.ask("second", step2=form(color={"type": "string"}))))


@server.tool
def test_missing_capability(call):
    if "sampling" not in call.capabilities:
        raise Refusal(-32021, "Needs sampling", data={"requiredCapabilities": {"sampling": {}}})
    return text("done")


@server.tool(name="test_logging_tool")
@server.tool(name="test_tool_with_logging")
@server.tool(name="test_tool_with_progress")
def report(call):
    for done in (0, 50, 100):
        call.log("info", f"{done} done")
        call.progress(done, 100)
        time.sleep(0.02)
    return text("done")


server.tool(lambda call: server.announce("tools") or text("done"), name="test_trigger_tool_change")
server.tool(
    lambda call: server.announce("prompts") or text("done"), name="test_trigger_prompt_change"
)

saying("simple_prompt", lambda call: [WORDS])
saying("prompt_with_arguments", lambda call: text(json.dumps(call.arguments))["content"])
saying("prompt_with_embedded_resource", lambda call: [embedded(call.arguments["resourceUri"])])
saying("prompt_with_image", lambda call: [IMAGE, WORDS])
saying("input_required_result_prompt", lambda call: call.ask(user_context=form()) and [WORDS])


def read_resource(call):
    uri = call.params["uri"]
    if "nonexistent" in uri:
        raise Refusal(-32602 if call.modern else -32002, "Resource not found", data={"uri": uri})
    body = {"blob": IMAGE["data"]} if uri.endswith("binary") else {"text": f"This is {uri}"}
    return {"contents": [{"uri": uri, "mimeType": "text/plain", **body}]}


server.lists["resources"] = [
    {"name": name, "uri": f"test://{name}", "description": "A resource."}
    for name in ("static-text", "static-binary", "watched-resource")
]
server.lists["resourceTemplates"] = [{"name": "rows", "uriTemplate": "test://template/{id}/data"}]
server.methods["resources/read"] = read_resource
server.methods["completion/complete"] = lambda call: {"completion": {"values": ["paris"]}}
server.run()
