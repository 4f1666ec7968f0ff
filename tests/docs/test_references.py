"""What the manual names exists, and what exists is in the manual."""

import inspect
import re
import tomllib
from pathlib import Path

import typer

import pliant
from pliant.cli import build_app

ROOT = Path(__file__).parents[2]
OPTIONS = {
    name: [{*option.opts, *option.secondary_opts} for option in command.params if option.opts[0][0] == "-"]
    for name, command in typer.main.get_command(build_app()).commands.items()
}


def options_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere(page, pages):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.prose):
        name, _, anchor = link.partition("#")
        target = (page.path.parent / name).resolve() if name else page.path
        assert target.exists(), link
        assert not anchor or anchor in anchors(pages[target]), link


def test_another_page_links_to_it(page, pages):
    others = "".join(other.prose for other in pages.values() if other is not page)
    assert page.path.parent == ROOT or f"{page.path.name})" in others


def test_commands_options_scripts_and_extras_exist(page):
    for command, rest in re.findall(r"(?:^|`)pliant ([a-z]+)( [^`#\n]*)?(?=[`#\n])", page.text, re.MULTILINE):
        if command in OPTIONS:
            assert options_in(rest) <= set().union({"--help"}, *OPTIONS[command]), command + rest
    for script in re.findall(r"\b(?:benchmarks|experiments|tools)[./]\w+", page.text):
        assert (ROOT / f"{script.replace('.', '/')}.py").exists(), script
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    for named in re.findall(r'pip install "\.\[(.*?)\]"', page.text):
        assert set(named.split(",")) <= set(extras)


def test_the_command_reference_has_every_option(pages):
    sections = dict(
        re.findall(r"^## (.*?)\n(.*?)(?=^## |\Z)", pages[ROOT / "docs/commands.md"].text, re.S | re.M)
    )
    shared = sections["What all commands share"] + sections["Search options"]
    for command, options in OPTIONS.items():
        described = options_in(shared + sections[command])
        assert not [option for option in options if not option & described], command


def test_the_api_reference_has_every_public_name_and_keyword(pages):
    described = set(re.findall(r"\w+", pages[ROOT / "docs/api.md"].text))
    keywords = [inspect.signature(function).parameters for function in (pliant.train, pliant.Detector.detect)]
    assert set().union(pliant.__all__, *keywords) - described == {"self"}
