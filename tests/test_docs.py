import re
from pathlib import Path

import pytest

from needleroute import load_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("models/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_library_examples_run():
    examples = blocks(ROOT / "docs" / "library.md", "python")
    assert examples
    exec("\n".join(examples), {})


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "yaml")], ids=lambda page: page.name
)
def test_the_config_examples_load(page, tmp_path, monkeypatch):
    for text in blocks(page, "yaml"):
        for variable in re.findall(r"\$\{(\w+)", text):
            monkeypatch.setenv(variable, f"a-long-enough-value-of-{variable}")
        (tmp_path / "config.yaml").write_text(text)
        assert not load_config(tmp_path / "config.yaml").unusable_servers


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
