"""The JSON Schema of the config file, for editors."""

from typing import Any

from needleroute.config.root import Config

_TEXT_OR_LIST = {"type": ["string", "array"], "items": {"type": ["string", "number", "boolean"]}}
_TEXT_MAP = {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}}


def config_schema() -> dict[str, Any]:
    """The models' own schema, widened by the shorthands that the loader accepts."""
    schema = Config.model_json_schema()
    server = schema["$defs"]["UpstreamConfig"]["properties"]
    server["command"] |= _TEXT_OR_LIST
    server["env"] |= _TEXT_MAP
    server["headers"] |= _TEXT_MAP
    server["args"] = {**_TEXT_OR_LIST, "description": "Arguments to add to `command`."}
    server["env_file"] = {"type": "string", "description": "A file of NAME=value lines."}
    schema["properties"]["mcpServers"] = {
        "type": "object",
        "description": "Servers by name, as MCP clients list them.",
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": "NeedleRoute configuration",
        "patternProperties": {"^(x-|\\$schema$)": {}},
    }
