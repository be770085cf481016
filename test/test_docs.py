"""The manual's commands and examples work, its links and names lead somewhere, and its parameters are current."""

import pkgutil
import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
import typer
from fakes import fake_models
from scenes import quick_config, small_street

from panogs_ros import load_config, open_source, pipeline
from panogs_ros.cli import app
from panogs_ros.simulation import write_bag

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "panogs_ros"
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def commands(block):
    lines = re.findall(r"^(?:\.venv/bin/)?panogs (.*)", block.replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    bag = write_bag(small_street(4), folder / "drive.bag", odometry=True)
    pipeline.run(open_source(bag), folder / "out", quick_config(), models=fake_models())
    return folder


@each_page
def test_the_examples_run(page, examples, panogs, tmp_path):
    shutil.copy(examples / "drive.bag", tmp_path)
    runnable = [(kind, block) for kind, block in blocks(page) if kind in ("bash", "python", "yaml")]
    if not any(re.search(r"^panogs map .*-o out\b", block, re.MULTILINE) for _, block in runnable):
        shutil.copytree(examples / "out", tmp_path / "out")
    names = {}
    for kind, block in runnable:
        if kind == "python":
            exec(compile(block, page.name, "exec"), names)
        elif file := re.match(r"# (\S+\.yaml)\n", block):
            Path(file[1]).write_text(block)
        for arguments in commands(block):
            if arguments[0] != "view" and "--view" not in arguments:  # It serves until Ctrl-C.
                code, _, errors = panogs(*arguments)
                assert code == 0, (arguments, errors)


@each_page
def test_every_command_has_the_options_and_settings_that_it_is_shown_with(page):
    known = typer.main.get_command(app).commands
    for name, *arguments in (command for _, block in blocks(page) for command in commands(block)):
        options = {option for parameter in known[name].params for option in parameter.opts}
        assert set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", " ".join(arguments))) <= options, (name, arguments)
    keys = {name for name, _, _ in load_config().leaves()}
    sections = "|".join({key.partition(".")[0] for key in keys if "." in key})
    named = re.findall(rf"(?:`|--set )((?:{sections})\.[a-z0-9_.]+)[`=:]", page.read_text())
    assert {name for name in named if not name.endswith((".py", ".ply"))} <= keys


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}, target


@pytest.mark.parametrize("page", [page for page in PAGES if page.name != "CHANGELOG.md"], ids=lambda page: page.name)
def test_the_code_that_a_page_names_exists(page):
    text = page.read_text()
    for path in re.findall(r"(?:`|python )([\w/]+\.py)\b", text):
        assert (ROOT / path).exists() or (PACKAGE / path).exists() or any(PACKAGE.glob(f"*/{path}")), path
    for name in re.findall(r"`(panogs_ros(?:\.\w+)+)", text):
        if not name.startswith(("panogs_ros.msg", "panogs_ros.srv")):  # Only a ROS workspace has these.
            pkgutil.resolve_name(name)


def test_the_architecture_page_has_every_package_and_the_right_home_of_each_class():
    text = (ROOT / "docs/architecture.md").read_text()
    packages = {file.parent.name for file in PACKAGE.glob("*/__init__.py")}
    assert set(re.findall(r"`(\w+)/`", text)) - {"panogs_ros"} == packages
    source = "".join(file.read_text() for file in PACKAGE.rglob("*.py"))
    for name, member, home in re.findall(r"`([A-Z]\w+)\.?(\w*)(?:\(\))?`(?: (?:in |\()`([\w/]+\.py)`)?", text):
        code = (PACKAGE / home).read_text() if home else source
        body = re.search(rf"^class {name}\b.*\n((?:(?: .*)?\n)*)", code, re.MULTILINE)
        assert body and re.search(rf"\b{member}\b", body[1]), (name, member, home)


def test_the_readme_lists_every_page():
    listed = re.findall(r"docs/([\w-]+\.md)", (ROOT / "README.md").read_text())
    assert {page.name for page in ROOT.glob("docs/*.md")} == set(listed)


def test_the_parameter_reference_is_current(capsys):
    runpy.run_path(ROOT / "docs/parameters.py", run_name="__main__")
    assert capsys.readouterr().out == (ROOT / "docs/parameters.md").read_text(), "Run `make parameters`."
