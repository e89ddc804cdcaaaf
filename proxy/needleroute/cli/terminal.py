"""Output for people. Text from upstream servers passes through here and stays text."""

import unicodedata
from collections.abc import Iterable, Sequence

import click


def printable(text: str) -> str:
    """Spell out control, invisible and direction-changing characters, line breaks included."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or unicodedata.category(char) == "Zs" else ascii(char)[1:-1]
        for char in text
    )


def one_line(text: str, width: int) -> str:
    """Fold white space and cut the text to `width` characters."""
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width else line[: width - 3] + "..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def echo_heading(title: str) -> None:
    click.secho(f"\n{printable(title)}", bold=True)


def echo_table(rows: Iterable[Sequence[object]]) -> None:
    """Print indented rows with their columns aligned."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        click.echo("  " + "  ".join(map(str.ljust, row, widths)).rstrip())
