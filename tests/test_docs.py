"""The code in the manual and in the docstrings runs, and the READMEs' links lead somewhere."""

import re
import subprocess
import sys

import pytest

from tools.workspace import ROOT, packages

READMES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("packages/*/README.md"))]
PAGES = [*READMES, *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^( *)```(\w*)[^\n]*\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def python_of(text):
    """A page's Python blocks as one script, each on its own line numbers, so that a traceback points into the page."""
    lines = []
    for block in FENCE.finditer(text):
        if block[2] == "python":
            lines += [""] * (text.count("\n", 0, block.start(3)) - len(lines))
            lines += [line.removeprefix(block[1]) for line in block[3].splitlines()]
    return "\n".join(lines)


def test_blocks_keep_their_order_and_line_numbers():
    page = "```python\na = 1\n```\n```sh\nls\n```\n- Item\n  ```python\n  if a:\n      b = 2\n  ```\n"
    assert python_of(page) == "\na = 1\n\n\n\n\n\n\nif a:\n    b = 2"


@pytest.mark.parametrize("page", [page for page in PAGES if python_of(page.read_text("utf-8"))], ids=page_name)
def test_code_on_page_runs(page, tmp_path_factory, tmp_path):
    script = tmp_path_factory.mktemp("script") / page.name
    script.write_text(python_of(page.read_text("utf-8")), "utf-8")
    result = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", READMES, ids=page_name)  # MkDocs checks those of docs/.
def test_links_lead_to_files(page):
    prose = re.sub(r"(`+).*?\1", "", FENCE.sub("", page.read_text("utf-8")))
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("package", packages(), ids=lambda package: package.name)
def test_docstring_examples(package):
    command = [sys.executable, "-m", "tools.manual.doctests", package.name]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr


def test_ci_runs_the_test_command_of_the_readme():
    command = (ROOT / ".ci" / "run").read_text().splitlines()[-1]
    assert command in [line.partition("#")[0].strip() for line in (ROOT / "README.md").read_text("utf-8").splitlines()]
