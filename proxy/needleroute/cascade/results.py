"""What a step gives back: an answer with its receipt, or an error with its hops."""

from dataclasses import dataclass
from typing import Any, Literal

from needleroute.cascade.receipts import Receipt
from needleroute.cascade.request import ToolCall, from_json
from needleroute_runtime.errors import NeedleRouteError


@dataclass(frozen=True, slots=True)
class StepResult:
    output: str
    tool_calls: tuple[ToolCall, ...]
    cached: bool
    receipt: Receipt

    def json(self) -> Any:
        """The output of a request with `require_json_schema`, parsed."""
        return from_json(self.output)

    def to_dict(self) -> dict[str, Any]:
        return {
            "output": self.output,
            "tool_calls": [call.model_dump() for call in self.tool_calls],
            "cached": self.cached,
            "receipt": self.receipt.to_dict(),
        }

    @property
    def selected_endpoint_id(self) -> str | None:
        return self.receipt.selected_endpoint_id

    @property
    def final_tier(self) -> str | None:
        return self.receipt.final_tier

    @property
    def total_cost_usd(self) -> float | None:
        return self.receipt.total_cost_usd

    @property
    def cost_saved_usd(self) -> float | None:
        return self.receipt.cost_saved_usd

    @property
    def hmac_sha256_signature(self) -> str:
        return self.receipt.hmac_sha256_signature


class CascadeError(NeedleRouteError):
    """No endpoint gave a valid answer. It never carries a rejected one."""

    def __init__(
        self,
        message: str,
        code: Literal["all_failed", "no_endpoint", "budget_exceeded"],
        receipt: Receipt,
        reasons: dict[str, str],
        retry_after_s: float | None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.receipt = receipt
        self.hops = receipt.hops
        self.reasons = reasons
        """Why each endpoint failed or was passed over, by its id."""
        self.retry_after_s = retry_after_s
        """When waiting would help, how long to wait."""

    def to_dict(self) -> dict[str, Any]:
        receipt = self.receipt.to_dict()
        return {
            "error": self.code,
            "message": str(self),
            "reasons": self.reasons,
            "retry_after_s": self.retry_after_s,
            "hops": receipt["hops"],
            "receipt": receipt if self.receipt.sequence else None,
        }


class BudgetExceededError(CascadeError):
    """A budget is used up, or has no room for the cheapest hop."""
