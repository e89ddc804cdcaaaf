import pytest

from needleroute_runtime.evaluation import Outcome, accuracy, trust

OUTCOMES = [
    Outcome(True, 1, 0.95),
    Outcome(True, 2, 0.85),
    Outcome(True, None, 0.15),
    Outcome(False, None, 0.75),
]


def test_accuracy_counts_only_requests_that_a_tool_fits():
    assert accuracy(OUTCOMES) == pytest.approx({"top1": 1 / 3, "top5": 2 / 3, "mrr": 0.5})


def test_trust_counts_a_match_for_a_request_that_nothing_fits_as_wrong():
    assert trust(OUTCOMES, 0.7) == pytest.approx(
        {
            "precision": 1 / 3,
            "coverage": 3 / 4,
            "coverage_at_95": 1 / 4,
            "calibration_error": (0.05 + 0.85 + 0.15 + 0.75) / 4,
            "false_matches": 1,
        }
    )
