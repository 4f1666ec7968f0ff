import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


class Page:
    """A Markdown file of the manual."""

    def __init__(self, path):
        self.path, self.text = path, path.read_text("utf-8")
        fenced = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
        self.blocks, self.prose = fenced.findall(self.text), fenced.sub("", self.text)

    @staticmethod
    def commands(code):
        """The words of each line of a shell block."""
        return [words for line in code.splitlines() if (words := shlex.split(line, comments=True))]

    @staticmethod
    def is_synopsis(words):
        """As `pliant train DATA -o MODEL`: it has a placeholder in capitals."""
        return any(re.match(r"\[?[A-Z]{2,}", word) for word in words)


PAGES = [Page(path) for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))]


@pytest.fixture(params=PAGES, ids=lambda page: page.path.name)
def page(request):
    return request.param


@pytest.fixture
def pages():
    return {page.path: page for page in PAGES}
