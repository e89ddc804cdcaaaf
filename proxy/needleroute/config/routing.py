"""Settings for ranking and for local decisions."""

from typing import Literal

from pydantic import Field

from needleroute.config.section import Section

DEFAULT_EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_RESULTS = 200


class ToolGateConfig(Section):
    top_k: int = Field(default=10, ge=1, le=MAX_RESULTS)
    """How many tools a search returns."""
    phase1_max_desc: int = Field(default=200, ge=1)
    """Descriptions in search answers are cut to this many characters."""
    embedding_model: str = DEFAULT_EMBEDDING_MODEL
    """A hub name or a folder. The default name stands for the shipped fine-tune of that model."""
    session_boost: float = Field(default=0.15, ge=0, le=1)
    """How strongly recently used tools win near-ties. 0 turns it off."""
    session_window: int = Field(default=5, ge=0)
    """How many of a client's latest calls count as recent."""


class NeedleConfig(Section):
    model_path: str | None = None
    """The model that writes arguments: a hub name or a folder. Unset means the shipped one."""
    confidence_threshold: float | None = Field(default=None, ge=0, le=1)
    """Decide locally at or above this probability. Unset means the model's 95% precision point."""
    always_escalate_destructive: bool = True
    """Never choose a destructive tool locally."""
    execute: Literal["read", "write"] = "read"
    """The riskiest class of tool that `route` may run."""
