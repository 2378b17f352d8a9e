"""Each page's `python` and `sh` examples run, in order, in a folder of the files that they name."""

import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import facespan
from facespan.recognition.methods import METHODS
from facespan.reports import plots

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def list_examples(page):
    return re.findall(r"```(python|sh)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture
def postgres(monkeypatch):
    """A server on a socket in a temporary directory. It refuses to run as root."""
    if not (programs := os.environ.get("FACESPAN_TEST_POSTGRES")):
        pytest.skip("needs FACESPAN_TEST_POSTGRES")
    with TemporaryDirectory() as directory:
        user = "nobody" if os.geteuid() == 0 else None
        shutil.chown(directory, user or os.geteuid())

        def run_program(name, *arguments):
            command = [Path(programs, name), "-D", f"{directory}/data", *arguments]
            subprocess.run(command, user=user, cwd=directory, check=True, stdout=subprocess.DEVNULL)

        run_program("initdb", "-U", "test", "--no-sync")
        run_program("pg_ctl", "start", "-o", f"-k {directory} -c listen_addresses=")
        monkeypatch.setenv("DATABASE_URL", f"host={directory} user=test dbname=postgres")
        yield
        run_program("pg_ctl", "stop", "-m", "immediate")


@pytest.mark.slow
def test_examples_pass_strict_type_checking(tmp_path):
    pytest.importorskip("mypy")
    for page in PAGES:
        for index, (language, code) in enumerate(list_examples(page)):
            if language == "python":
                (tmp_path / f"{page.stem.replace('-', '_')}_{index}.py").write_text(code, "utf-8")
    options = "--strict", "--ignore-missing-imports", "--follow-imports=silent"
    command = [
        sys.executable,
        "-m",
        "mypy",
        *options,
        "--untyped-calls-exclude=dask",
        "--untyped-calls-exclude=distributed",
        ".",
    ]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("page", [*filter(list_examples, PAGES)], ids=lambda page: page.name)
@pytest.mark.slow
def test_examples(page, cli, dataset, scene, request, capsys):
    if "DATABASE_URL" in page.read_text(encoding="utf-8"):
        request.getfixturevalue("postgres")
    if re.search("anonymize|sface", "".join(code for _, code in list_examples(page))):
        request.getfixturevalue("models")
    if "facespan scan" in "".join(code for _, code in list_examples(page)):
        request.getfixturevalue("album")([1, 4], range(4, 7))
    dataset("abcdefghij", photos=range(6), folder="crops")
    for person, name in ((1, "Ada"), (4, "Bo")):
        Path("people", name).mkdir(parents=True)
        for photo in range(3):
            scene((person, photo, 90, 90, 1.2, 0), size=(180, 180)).save(
                f"people/{name}/{photo + 1}.jpg"
            )
    scene((1, 4, 200, 160, 1.5, 5)).save("door.jpg")
    scene((1, 3, 100, 160, 1.2, 0), (4, 3, 350, 160, 1.2, 0)).save("party.jpg")
    for language, code in list_examples(page):
        if "import dask" in code:
            pytest.importorskip("distributed")
        if language == "python":
            capsys.readouterr()
            exec(code, {})
            assert "psycopg" not in code or capsys.readouterr().out == "Ada\nBo\n"
        for line in code.splitlines() if language == "sh" else ():
            assert cli(*shlex.split(line)[1:]).out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        assert (page.parent / file).exists()
        if anchor:
            headings = re.findall(
                r"^#+ (.*)", (page.parent / file).read_text(encoding="utf-8"), re.MULTILINE
            )
            assert anchor in [
                re.sub(r"[^\w-]", "", text.lower().replace(" ", "-")) for text in headings
            ]


def test_every_public_name_imports_in_a_fresh_process():
    subprocess.run([sys.executable, "-c", "from facespan import *"], check=True)


def test_every_public_name_and_named_method_is_in_the_manual():
    for page, form, names in [
        ("reference.md", "::: facespan.{}\n", facespan.__all__),
        ("methods.md", "`{}`", METHODS),
    ]:
        text = (ROOT / "docs" / page).read_text(encoding="utf-8")
        assert [name for name in names if form.format(name) not in text] == []


def list_public_names(thing):
    yield thing
    if inspect.ismodule(thing):
        defined = (
            k for k, v in vars(thing).items() if getattr(v, "__module__", 0) == thing.__name__
        )
        names = getattr(thing, "__all__", [*defined])
    else:
        names = dir(thing) if inspect.isclass(thing) else ()
    for member in (getattr(thing, name, None) for name in names if not name.startswith("_")):
        member = getattr(member, "fget", member)
        is_ours = (inspect.getmodule(member) or inspect).__name__.startswith("facespan")
        if is_ours and (callable(member) or inspect.ismodule(member)):
            yield from list_public_names(member)


def test_every_public_name_has_a_docstring():
    names = [*list_public_names(facespan), *list_public_names(plots)]
    assert facespan.Gallery.info in names and facespan.metrics.error_rates in names
    # A dataclass that has no docstring gets its signature as one.
    assert [name for name in names if re.match(r"$|\w+\(", name.__doc__ or "")] == []
