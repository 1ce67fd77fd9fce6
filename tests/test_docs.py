"""The examples of the README and the docs run as written, on generated data."""

import ast
import glob
import inspect
import logging
import os
import re
import runpy
import shlex
import sys
from functools import reduce
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest
import typer
from docs_support import WORDS, variables, write_files

import roadtest
from roadtest.cli import app

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
# Commands and Python blocks that are only checked for their names: the page, and a phrase in them.
# An empty phrase stands for the whole page.
NOT_RUN = {
    ("compat.md", "subprocess.run"): "another environment",
    ("detection.md", "all_gather_object"): "a cluster",
    ("drive.md", "my_agents:transfuser"): "the user's NAVSIM agent",
    ("forecasting.md", "[DATA...]"): "a synopsis",
    ("fusion.md", "boxes_2d/"): "needs cameras",
    ("learned-forecaster.md", ""): "long training",
    ("maps.md", "draw_map_on_image"): "needs cameras",
    ("convert.md", "trajdata"): "another package",
    ("scaling.md", ""): "a cluster",
    ("tracking.md", "center_m=..."): "a fragment",
    ("training.md", "town"): "long training",
    ("training.md", "train ablation"): "long training",
    ("training.md", "GroupFreeHead"): "the user's network",
    ("viewing.md", ".gif"): "needs Chromium",
}
# Nor are these: installing, benchmarks against peers, and what other tests have run already.
NEVER_RUN = re.compile(r"\S*pip |python3\S* -m venv |python benchmarks/|roadtest (demo|selftest)")


def examples(page):
    """Each Python block, and each line of a shell block."""
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```$", PAGES[page], re.S | re.M):
        if language == "python":
            yield language, text
        elif language == "sh":
            lines = (line.split(" # ")[0].strip() for line in text.replace("\\\n", "").splitlines())
            yield from ((language, line) for line in lines if line and line[0] != "#")
        else:
            assert not re.search(r"^(\$ )?(roadtest|python|import) ", text, re.M), "Name it sh."


def check_command(words):
    command, words = typer.main.get_command(app), words[1:]
    while hasattr(command, "commands") and words and re.fullmatch(r"[a-z][\w-]*", words[0]):
        command = command.commands[words.pop(0)]
    if hasattr(command, "commands") and words[:1] and words[0].isupper():
        return  # Such as `roadtest score TASK`.
    flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    assert {word for word in words if re.fullmatch(r"--[\w-]+", word)} <= {*flags, "--help"}


def check_shell(line):
    words = shlex.split(line)
    if "roadtest" in words:
        check_command(words[words.index("roadtest") :])
    elif line.startswith("python benchmarks/"):
        source = (ROOT / words[1]).read_text() + (ROOT / "benchmarks/measure.py").read_text()
        assert not [word for word in words if word[:2] == "--" and f'"{word}"' not in source]
    for extras in re.findall(r"install \S*\[(.*)]", line):
        declared = (ROOT / "pyproject.toml").read_text()
        assert all(f"\n{extra} = [" in declared for extra in extras.split(","))


def check_python(text):
    """What it imports from roadtest or names there exists, and takes those keywords."""
    nodes, known = list(ast.walk(ast.parse(text))), {"roadtest": roadtest}
    if re.search(r"\bnn\b", text) and not find_spec("torch"):
        return
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.startswith("roadtest"):
            module = import_module(node.module)
            known |= {each.name: getattr(module, each.name) for each in node.names}
        elif isinstance(node, ast.Assign):  # Such as roadtest = "a path".
            known.pop(ast.unparse(node.targets[0]), None)
    for node in nodes:
        called = isinstance(node, ast.Call)
        first, *rest = ast.unparse(node.func if called else node).split(".")
        if first in known and all(map(str.isidentifier, rest)):
            found = reduce(getattr, rest, known[first])
            if called:
                inspect.signature(found).bind_partial(**{k.arg: 0 for k in node.keywords if k.arg})


@pytest.mark.parametrize("page", sorted(PAGES))
def test_commands_flags_names_and_links_exist(page):
    for language, text in examples(page):
        (check_shell if language == "sh" else check_python)(text)
    if page != "api.md":
        for line in re.findall(r"(?<!`)`(roadtest [^`]+)`", PAGES[page]):
            check_command(line.split())
    folder = ROOT if page == "README.md" else ROOT / "docs"
    for target in re.findall(r"\]\(([\w./-]+\.md)(?:#[\w-]+)?\)", PAGES[page]):
        assert (folder / target).exists()


def test_each_exception_is_still_needed():
    for page, phrase in NOT_RUN:
        assert not phrase or any(phrase in text for _, text in examples(page)), (page, phrase)


@pytest.fixture(scope="module")
def files(demo, tmp_path_factory):
    return write_files(demo[0], tmp_path_factory.mktemp("docs"))


@pytest.fixture
def same_process(monkeypatch):
    """Undoes what a command and `compat.install` do to a process."""
    monkeypatch.setattr("gc.set_threshold", lambda *thresholds: None)
    monkeypatch.setattr(logging.getLogger("roadtest"), "disabled", False)
    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path])
    monkeypatch.setattr(sys, "argv", [*sys.argv])
    monkeypatch.setattr(os, "environ", dict(os.environ))
    yield
    for name in [name for name in sys.modules if name.split(".")[0] == "nuscenes"]:
        del sys.modules[name]


def run_shell(line):
    program, *words = (each for word in shlex.split(line) for each in glob.glob(word) or [word])  # noqa: PTH207
    if program == "cd":
        os.chdir(*words)
    elif program == "python":
        sys.argv[1:] = words[2:]
        runpy.run_module(words[1], run_name="__main__")
    else:
        assert program == "roadtest"
        assert not app(words, standalone_mode=False)


@pytest.mark.filterwarnings("ignore:.*found in sys.modules")
@pytest.mark.parametrize("page", sorted(page for page in PAGES if any(examples(page))))
def test_examples_run(page, files, same_process, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, target in {**files[0], **files[1].get(page, {})}.items():
        Path(name).symlink_to(target)
    names = variables()
    for language, text in examples(page):
        if any(page == where and phrase in text for where, phrase in NOT_RUN):
            continue
        for word, ours in WORDS.items():
            text = text.replace(word, ours)
        print(text)
        if language == "python":
            exec(text, names)
        elif not NEVER_RUN.match(text):
            run_shell(text)


def test_the_api_reference_is_complete_and_current():
    api = runpy.run_path(str(ROOT / "docs/api.py"))
    assert PAGES["api.md"] == api["page"](), "Run: python docs/api.py"
    for package in ["roadtest", *["roadtest.nn"] * bool(find_spec("torch"))]:
        module = import_module(package)
        for name in set(module.__all__) - {"__version__"}:
            assert f"\n### {package}.{name}\n" in PAGES["api.md"]
            node, _, home = api["definition"](package, name)
            assert home == getattr(module, name).__module__
            assert ast.get_docstring(node), name
