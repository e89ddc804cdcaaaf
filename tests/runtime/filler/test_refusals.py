import pytest

from needleroute_runtime.filler.doubts import Pick
from needleroute_runtime.filler.grid import Grid
from needleroute_runtime.filler.refusals import is_refused
from needleroute_runtime.filler.slots import Slot
from needleroute_runtime.literals import split_words

SLOT = Slot(("value",), "text", True, "", {})


def refuses(request, *values):
    words, picks = split_words(request), []
    for value in values:
        start = request.index(value)
        inside = [n for n, word in enumerate(words) if start <= word.start < start + len(value)]
        picks.append(Pick(SLOT, 1, value, range(inside[0], inside[-1] + 1)))
    return is_refused(Grid(request, words, [SLOT], [], None), picks, "Search data.gov")


@pytest.mark.parametrize(
    "case",
    [
        ("time in Asia/Tokyo", "Tokyo"),
        ("time in Asia/Tokyo", "Asia"),
        ("find *.log", ".log"),
        ("read $HOME/notes.txt", "HOME/notes.txt"),
        ("read /tmp/scan(1).pdf", "/tmp/scan"),
        ("list /home/ana/My Files", "/home/ana/My"),
        ("read /tmp/tax return.pdf", "/tmp/tax"),
        ("read /tmp/a and /tmp/b", "/tmp/a"),
        ("pollen in Kansas City", "Kansas"),
        ("from Oslo", "Oslo", "Oslo"),
    ],
)
def test_a_filling_that_loses_part_of_a_value_is_refused(case):
    assert refuses(*case)


@pytest.mark.parametrize(
    "case",
    [
        ("time in Asia/Tokyo?", "Asia/Tokyo"),
        ("issues of acme/rocket", "acme", "rocket"),
        ('read "/home/ana/My Files".', "/home/ana/My Files"),
        ("Ana's tasks (tag=home)", "Ana", "home"),
        ("search data.gov for rain", "rain"),
    ],
)
def test_whole_values_are_not(case):
    assert not refuses(*case)
