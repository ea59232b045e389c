import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("plugins/*/README.md")]


def test_the_library_example_prints_what_the_readme_shows(capsys):
    code, shown = re.search(
        r"```python\n(.*?)```\s+```text\n(.*?)```", PAGES[0].read_text("utf-8"), re.S
    ).groups()
    exec(code, {})
    assert capsys.readouterr().out == shown


def test_links_between_pages_resolve():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8"))
    ]
    assert links
    assert [link for link in links if not link.exists()] == []
