"""Settings for the LLM cascade and its shared state."""

from needleroute.config.section import Section


class EscalationConfig(Section):
    pass


class CascadeConfig(Section):
    pass


class StateConfig(Section):
    url: str | None = None
