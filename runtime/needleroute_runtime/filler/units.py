"""Notices when the request and the schema measure a quantity in different units."""

import re

# By family, each unit's spellings. The filler converts nothing, so a mismatch means declining.
_FAMILIES = [
    "ms millisecond|s sec second|min minute|h hr hour|day|week|month|yr year",
    "nm nanometer|mm millimeter|cm centimeter|m meter metre|km kilometer kilometre|inch inche"
    "|ft foot feet|yard|mile",
    "mg milligram|g gram|kg kilogram kilo|ton tonne|oz ounce|lb pound",
    "byte|kb kilobyte|mb megabyte|gb gigabyte|tb terabyte",
    "ml milliliter|l liter litre|gallon",
    "celsius|fahrenheit|kelvin",
    "degree|radian",
    "hz hertz|khz kilohertz|mhz megahertz|ghz gigahertz",
    "w watt|kw kilowatt|mw megawatt",
    "pa pascal|kpa kilopascal|mpa megapascal|atm atmosphere|psi",
    "farad|microfarad uf µf|nanofarad nf|picofarad pf",
    "henry henrie|millihenry millihenrie mh",
    "cent|dollar usd",
]
_UNITS = {
    spelling + plural: (family, unit)
    for family, units in enumerate(_FAMILIES)
    for unit, spellings in enumerate(units.split("|"))
    for spelling in spellings.split()
    for plural in ("", "s")[: 1 + (len(spelling) > 1)]
}
_AFTER_NUMBER = re.compile(r"(?:[-\d.,]+|[a-z]+)[ -]?(?:degrees? (?=[cfk][ae]))?([a-zµ]+)")


def unit_of(quantity: str) -> tuple[int, int] | None:
    """Return the family and unit that a text such as "5 km from here" starts with."""
    match = _AFTER_NUMBER.match(quantity)
    return _UNITS.get(match[1]) if match else None


def units_in(wording: str) -> set[tuple[int, int]]:
    return {_UNITS[word] for word in re.findall(r"(?<![\w'’.])[a-zµ]+", wording) if word in _UNITS}


def conflicts(quantity: str, wording: str) -> bool:
    """Say whether `wording` asks for another unit than `quantity` has. Both are lower case."""
    if (given := unit_of(quantity)) is None:
        return False
    wanted = {unit for unit in units_in(wording) if unit[0] == given[0]}
    return bool(wanted) and given not in wanted
