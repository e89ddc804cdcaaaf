import pytest

from needleroute_runtime.marking import NEVER, Mark, is_right, threshold_for

LABEL = {"city": ["Oslo", "OSL"], "days": [1, ""], "area": [{"width": [2], "unit": ["m", ""]}, ""]}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"city": "OSL"}, True),
        ({"city": "Oslo", "days": 1.0, "area": {"width": 2}}, True),
        ({"city": "oslo"}, False),
        ({"days": 1}, False),
        ({"city": "Oslo", "days": True}, False),
        ({"city": "Oslo", "area": {"unit": "m"}}, False),
        ({"city": "Oslo", "extra": 1}, False),
    ],
)
def test_arguments_must_be_exactly_right(arguments, expected):
    assert is_right(arguments, LABEL) is expected


def test_the_threshold_is_the_lowest_that_keeps_the_precision():
    marks = [Mark(0.9, True)] * 40 + [Mark(0.8, False), Mark(0.7, True), Mark(0.6, False)]
    assert threshold_for(marks, 0.95) == 0.7


def test_a_few_right_answers_justify_no_threshold():
    assert threshold_for([Mark(0.99, True)] * 10, 0.95) == NEVER
