"""Scores a step with the hand-made features, and with the learned head where it can help."""

import logging
from collections.abc import Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from needleroute.cascade.complexity import Complexity, assess, is_clerical, step_text
from needleroute.cascade.request import AgentStepRequest
from needleroute.config.cascade import TIERS
from needleroute_runtime.errors import ModelUnavailableError

if TYPE_CHECKING:
    from needleroute_runtime.complexity import ComplexityHead

log = logging.getLogger(__name__)

OWN_HEAD = Path("models", "complexity")
"""Where a head that the user fitted lies, under NEEDLEROUTE_HOME."""

Embed = Callable[[str], Any]


class Classifier:
    def __init__(self, embed: Embed | None, home: Path) -> None:
        self._embed = embed
        self._home = home

    def classify(self, request: AgentStepRequest, among: Collection[int] = ()) -> Complexity:
        """`among` gives the tiers in use, so that an embedding that cannot matter is skipped."""
        by_hand, text = assess(request), step_text(request)
        is_in_doubt = by_hand.tier == TIERS[0] and 0 in among and len(among) > 1
        if among and not is_in_doubt:  # The head can only lift a step out of the lowest tier.
            return by_hand
        if self._embed is None or is_clerical(text) or self._head is None:
            return by_hand
        return assess(request, self._head.score(text, self._embed))

    @cached_property
    def _head(self) -> "ComplexityHead | None":
        from needleroute_runtime.complexity import FILE_NAME, SHIPPED, ComplexityHead

        reason = "it was fitted on another encoder; `needleroute cascade train` fits a new one"
        for folder in (self._home / OWN_HEAD, SHIPPED):
            try:
                if self._embed is not None and (folder / FILE_NAME).exists():
                    head = ComplexityHead.load(folder)
                    if head.fits(self._embed):
                        return head
            except ModelUnavailableError as error:
                reason = str(error)
        log.warning("The learned complexity head is not used: %s", reason)
        return None
