"""The manual's links resolve, and so does each mention of one of its pages in the source."""
import re
import unittest

from harness import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCE_FOLDERS = ["bpf", "btf", "loader", "src", "release", "tests"]
CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from headings: lower case, no punctuation, a hyphen for each space."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    linked = page.parent / path if path else page
    return linked.exists() and (not anchor or anchor in anchors(linked))


class Links(unittest.TestCase):
    maxDiff = None

    def test_every_relative_link_resolves(self):
        links = [(page, link) for page in PAGES
                 for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))]
        self.assertTrue(links)
        self.assertEqual([f"{page.relative_to(ROOT)}: {link}" for page, link in links
                          if not resolves(page, link)], [])

    def test_every_page_that_the_source_mentions_exists(self):
        files = [path for folder in SOURCE_FOLDERS for path in sorted((ROOT / folder).rglob("*"))
                 if path.is_file() and "__pycache__" not in path.parts]
        mentions = [(path, name.decode()) for path in files
                    for name in re.findall(rb"\bdocs/[\w-]+\.md(?:#[\w-]+)?", path.read_bytes())]
        self.assertTrue(mentions)
        self.assertEqual([f"{path.relative_to(ROOT)}: {name}" for path, name in mentions
                          if not resolves(ROOT / "README.md", name)], [])
