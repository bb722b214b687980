# SPDX-License-Identifier: MIT
"""The manual's links, and the messages that it quotes."""

import re

from support import SOURCE

PAGES = [*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")]


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert PAGES and not broken, "\n".join(broken)


def test_the_readme_leads_to_every_page():
    readme = (SOURCE / "README.md").read_text()
    paths = {str(page.relative_to(SOURCE)) for page in PAGES} - {"README.md"}
    assert not {path for path in paths if f"({path})" not in readme}


def test_troubleshooting_quotes_only_messages_that_pinpool_gives():
    files = [*SOURCE.glob("lib/**/*.c"), *SOURCE.glob("lib/**/*.py")]
    # Join the string literals that continue on the next line.
    code = re.sub(r'"\s*\n\s*f?"', "", "".join(file.read_text() for file in files))
    strings = "\n".join(re.findall(r'"((?:[^"\\\n]|\\.)*)"', code))
    headings = re.findall(r"^### (.*)", prose(SOURCE / "docs/troubleshooting.md"), re.MULTILINE)
    quotes = [re.findall(r"`(.*?)`", heading) for heading in headings]
    assert quotes and all(quotes)
    for quote in sum(quotes, []):
        assert re.search(re.escape(quote).replace("…", ".*"), strings), quote
