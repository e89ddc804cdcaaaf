"""Reads a tool's own words for signs that it deletes, overwrites, pays or runs arbitrary code."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

_SCANNED_CHARACTERS = 600
_OPENING_WORDS = 8


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_READS = _set(
    "get list search find read show describe view fetch retrieve check count lookup browse inspect"
    " estimate calculate compute preview simulate validate analyze analyse explain compare return"
    " provide display quote is can has"
)
_ADDS = _set("create add generate build make register save set update")
# These are verbs wherever they stand.
_DESTROYS = _set(
    "delete del remove rm rmdir unlink destroy purge wipe erase truncate overwrite replace kill"
    " terminate revoke uninstall deprovision decommission deregister expunge nuke obliterate shred"
    " teardown flushall flushdb prune discard evict"
)
# These are as often nouns: `get_transfer`, `create_drop`.
_DESTROYS_AS_VERB = _set(
    "drop clear reset flush trash cleanup clean cancel void revert rollback forget ban kick"
    " shutdown reboot pay purchase buy sell refund withdraw transfer charge swap trade payout burn"
    " liquidate donate exec eval bash shell powershell ssh"
)
_MONEY = _set(
    "payment payout refund transfer withdrawal charge purchase trade swap transaction tx order"
)
_CODE = _set(
    "command cmd code script shell terminal bash sql query statement cypher python javascript js"
    " applescript process program cli arbitrary"
)
_DESTROYS_WITH_OBJECT = {
    **dict.fromkeys(("run", "execute"), _CODE | _MONEY | {"contract"}),
    **dict.fromkeys(("create", "make", "place", "submit", "initiate", "broadcast"), _MONEY),
    "send": _MONEY | _set("money fund token crypto coin eth btc sol usdc command"),
    "evaluate": _set("code script javascript js"),
    "write": _set("file query sql"),
    "edit": _set("file"),
    "put": _set("file object item"),
    "force": _set("push"),
    "close": _set("position account"),
    "empty": _set("trash bin bucket"),
    "restore": _set("backup snapshot database file"),
    **dict.fromkeys(("start", "spawn"), _set("process command shell")),
}
_HARMLESS = _READS | _ADDS
_VERBS = _HARMLESS | _DESTROYS | _DESTROYS_AS_VERB | set(_DESTROYS_WITH_OBJECT)
_INFLECTED = _VERBS.union(*_DESTROYS_WITH_OBJECT.values())
_CONJUNCTIONS = _set("and or then")
_ACTION_PARAMETERS = _set("action operation op method mode command")
_CODE_PARAMETERS = _set("command commands cmd script sql")

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_GLUED_VERB = re.compile(r"\b(get|list|delete|remove|execute)(?=[a-z]{4})")
_SENTENCE_END = re.compile(r"[.!?]\s|\n\n")
_WARNING = re.compile(
    r"\b(?:irreversibl|irrevocabl|(?:cannot|can't|can not) be (?:undone|reversed|recovered)"
    r"|permanently (?:delet|remov|eras|destroy)|destructive|overwrit(?:e|ing|ten)"
    r"|(?:replac|delet|remov)(?:es?|ing) (?:all|any|the entire|(?:the )?existing)"
    r"|arbitrary (?:\w+ )?(?:code|command|sql|script|python|javascript)"
    r"|(?:and|or|will) (?:delet|remov)(?:es?|ing)\b)"
    r"|[,./\n] ?(?:delet|remov)(?:es?|ing)\b"
    r"|删除|删掉|清空|覆盖|转账|执行命令|削除|上書き|삭제"
    r"|\b(?:lösch|supprim|elimin(?:ar|a)\b|borra|exclui|удал)"
)
_WARNING_HINTS = re.compile(r"irre|be [ur]|destr|overw|repla|delet|remov|eras|arbitr")
_NEGATION = re.compile(r"\b(?:not|no|never|non|without|cannot)\b[^.;]*$|n't\b[^.;]*$")


def looks_destructive(name: str, description: str, schema: Mapping[str, Any]) -> bool:
    text = description[:_SCANNED_CHARACTERS]
    words = _words(name)
    opening = _words(_SENTENCE_END.split(text.lstrip(), maxsplit=1)[0][:80])[:_OPENING_WORDS]
    verb = _first_verb(opening)
    if _offers_destructive_action(schema):
        return True
    if verb in _READS and _first_verb(words) in _READS:
        return _phrase_destroys(words)
    if _phrase_destroys(words):
        # "Get the latest trades" shows that `trades_by_wallet` holds a noun.
        is_plain_verb = _WORD.findall(name)[0].lower() in _DESTROYS_AS_VERB
        if verb not in _READS or is_plain_verb or not _DESTROYS.isdisjoint(words):
            return True
    if verb and _verb_destroys(verb, opening):
        return True
    return _warns(text.lower()) or (_first_verb(words) not in _HARMLESS and _takes_code(schema))


def looks_read_only(name: str, description: str, schema: Mapping[str, Any]) -> bool:
    """A guess to put to the user. It never grants the `read` class by itself."""
    words = _words(name)
    return (
        _first_verb(words) in _READS
        and words[-1] not in _VERBS - _READS - _MONEY
        and _CONJUNCTIONS.isdisjoint(words)
        and not _takes_code(schema)
        and not looks_destructive(name, description, schema)
    )


def _words(text: str) -> list[str]:
    """Split any naming style into lower-case words, without a plural or third-person s."""
    spaced = " ".join(_WORD.findall(text)).lower().replace("drag and drop", "drag")
    words = _GLUED_VERB.sub(r"\1 ", spaced).split()
    return [word[:-1] if word[-1] == "s" and word[:-1] in _INFLECTED else word for word in words]


def _first_verb(words: Sequence[str]) -> str | None:
    return next((word for word in words if word in _VERBS), None)


def _verb_destroys(verb: str, words: Sequence[str]) -> bool:
    objects = _DESTROYS_WITH_OBJECT.get(verb, frozenset())
    if verb in ("run", "execute") and words[-1] == verb:  # With no object, it runs anything.
        return len(words) <= 2 or not objects.isdisjoint(words)
    return verb in _DESTROYS or verb in _DESTROYS_AS_VERB or not objects.isdisjoint(words)


def _phrase_destroys(words: Sequence[str]) -> bool:
    """Judge a name. Its verb may come first, last or after a prefix."""
    verb = _first_verb(words)
    if verb is None:
        return False
    if verb in _READS and _CONJUNCTIONS.isdisjoint(words):
        return words[-1] in _DESTROYS  # `search_index_delete`, but not `get_delete_status`.
    if words[-1] in _READS:
        return verb in _DESTROYS  # Not `transfers_list`.
    return _verb_destroys(verb, words) or not _DESTROYS.isdisjoint(words)


def _offers_destructive_action(schema: Mapping[str, Any]) -> bool:
    """Catch the tool that does several jobs, chosen by a parameter such as `action`."""
    return any(
        isinstance(choice, str) and _phrase_destroys(_words(choice))
        for parameter in _parameters(schema, _ACTION_PARAMETERS)
        if isinstance(parameter.get("enum"), list)
        for choice in parameter["enum"]
    )


def _takes_code(schema: Mapping[str, Any]) -> bool:
    return any("enum" not in parameter for parameter in _parameters(schema, _CODE_PARAMETERS))


def _parameters(schema: Mapping[str, Any], names: frozenset[str]) -> list[dict[str, Any]]:
    properties = schema.get("properties")
    if not isinstance(properties, dict):
        return []
    return [properties[name] for name in names if isinstance(properties.get(name), dict)]


def _warns(text: str) -> bool:
    if text.isascii() and not _WARNING_HINTS.search(text):
        return False
    return any(
        not _NEGATION.search(text[max(0, match.start() - 24) : match.start()])
        for match in _WARNING.finditer(text)
    )
