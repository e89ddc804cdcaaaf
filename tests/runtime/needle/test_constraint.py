import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needleroute_runtime.needle.constraint import Constraint, Vocabulary
from needleroute_runtime.needle.prompt import fit_prompt
from tests.support.needle import CASES, TOKENIZER, TOOLS

VOCABULARY = Vocabulary(TOKENIZER)


def spell(constraint, text):
    for character in text:
        constraint.accept(VOCABULARY.texts.index(character))


@pytest.mark.parametrize("case", CASES["constraints"], ids=lambda case: case["output_so_far"])
def test_allowed_tokens_match_the_reference(case):
    constraint = Constraint(VOCABULARY, fit_prompt(TOKENIZER, "", TOOLS).keys)
    spell(constraint, case["output_so_far"])
    assert constraint.allowed() == case["allowed_ids"]


def test_an_argument_called_name_is_not_taken_for_a_tool():
    constraint = Constraint(VOCABULARY, {"get": ["name"]})
    spell(constraint, '[{"name":"get","arguments":{"name":"')
    assert constraint.allowed() is None


NAMES = st.text("aeghimnt_", min_size=1, max_size=8)
KEYS = st.lists(st.text("aeimnt é", min_size=1, max_size=6), min_size=1, max_size=3)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.dictionaries(NAMES, KEYS, min_size=1, max_size=4), st.randoms())
def test_any_allowed_path_spells_an_offered_name_and_then_one_of_its_keys(keys, random):
    def wander(opening):
        constraint, text = Constraint(VOCABULARY, keys), ""
        spell(constraint, opening)
        while '"' not in text:
            token = random.choice(constraint.allowed())
            constraint.accept(token)
            text += VOCABULARY.texts[token]
        return text.partition('"')[0]

    name = wander('[{"name":"')
    key = wander(f'[{{"name":"{name}","arguments":{{"')
    assert json.loads(f'"{key}"') in keys[name]
