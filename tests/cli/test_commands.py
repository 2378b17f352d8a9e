import csv
import io
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import facespan as fs

COMMAND = [sys.executable, "-m", "facespan"]


def test_help_imports_no_numpy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert "identify" in done.stdout
    assert "numpy" not in done.stderr


def test_gallery_workflow(cli, dataset):
    dataset(["ann", "=bo()"])
    dataset(["ann", "=bo()", "cy"], photos=[4], folder="new")
    assert "8 photos of 2 people" in cli("enroll", "g", "people", "--cropped").out
    rows = cli("identify", "g", "new", "--format", "json").rows
    assert [row["name"] for row in rows][::2] == ["=bo()", None]
    assert rows[2]["status"] == "unknown"
    assert rows[2]["candidate"] and rows[2]["box"] == [0, 0, 92, 112]
    assert "in 1000" in cli("identify", "g", "new").out
    assert (
        next(csv.DictReader(io.StringIO(cli("identify", "g", "new", "--format", "csv").out)))[
            "name"
        ]
        == "'=bo()"
    )
    cli("verify", "g", "=bo()", "new/=bo()/5.png")
    cli("verify", "g", "ann", "new/cy/5.png", status=1)
    cli("compare", "people/=bo()/1.png", "new/=bo()/5.png", "--cropped")
    cli("compare", "people/ann/1.png", "new/cy/5.png", "--cropped", status=1)
    cli("enroll", "g", "new/cy", "--name", "cy")
    cli("remove", "g", "ann")
    assert cli("info", "g", "--format", "json").rows[0]["people"] == {"=bo()": 4, "cy": 1}
    assert "built-in recogniser" in cli("info", "g").out


def test_unreadable_file_does_not_stop_the_others(cli, dataset):
    (dataset("ab") / "a/bad\x1b[2J.jpg").write_text("junk")
    enrolment = cli("enroll", "g", "people", "--cropped", status=2)
    assert r"bad\x1b[2J.jpg: not an image" in enrolment.err
    rows = cli("identify", "g", "people/a", "missing.png", "--format", "json", status=2).rows
    assert [row["status"] for row in rows] == ["match"] * 4 + ["unreadable"] * 2
    assert "Rank-1" in cli("evaluate", "people", "--cropped", status=2).out


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("identify none people", "no gallery"),
        ("remove none a", "no gallery"),
        ("info people", "not a facespan gallery"),
        ("enroll g people/a/1.png", "--name"),
        ("enroll g people/a", "--name"),
        ("enroll no/such/g people --cropped", "No such file"),
        ("enroll g people --stranger-rate 1", "0.01 for 1%"),
        ("enroll g people --method best", "choose from default"),
        ("evaluate people --cropped --protocol first-4", "none is left"),
        ("evaluate people --cropped --protocol last", "choose from first-K"),
        ("evaluate people --cropped --protocol lausanne-2", "--test-impostors"),
        ("evaluate people --cropped --protocol first-1 --method fisherfaces", "second photo"),
        ("evaluate people --cropped --report people/a/1.png", "not a report"),
        ("metrics", "--genuine"),
    ],
)
def test_invalid_arguments_report_an_error(cli, dataset, arguments, message):
    dataset("ab")
    assert message in cli(*arguments.split(), status=2).err
    assert [path.name for path in Path().iterdir()] == ["people"]


@pytest.mark.parametrize(
    "protocol, figure",
    [("first", "rank1"), ("random-2", "eer"), ("open-set", "fpir"), ("orl", "ter")],
)
@pytest.mark.slow
def test_evaluate_under_each_protocol(cli, dataset, protocol, figure):
    dataset("abcdefghij", photos=range(6))
    methods = "--method", "default", "--method", "pixels"
    rows = cli(
        "evaluate",
        "people",
        "--cropped",
        *methods,
        "--protocol",
        protocol,
        "--repeats",
        2,
        "--format",
        "json",
    ).rows
    assert [row["method"] for row in rows] == ["default", "pixels"]
    assert all(0 <= row[figure] <= 1 for row in rows)
    assert rows[0]["eer"] < rows[1]["eer"]


def test_metrics_reproduces_evaluate_from_score_files(cli, dataset):
    dataset("abcdefghij", photos=range(8))
    (first,) = cli(
        *"evaluate people --cropped --method cskda --protocol orl --scores s --format json".split()
    ).rows
    (again,) = cli("metrics", "s/cskda-evaluation.csv", "s/cskda-test.csv", "--format", "json").rows
    for key in ("rank1", "eer", "threshold", "fmr", "fnmr"):
        assert again[key] == first[key]


def test_photo_without_a_face_is_a_failure_to_acquire(cli, dataset):
    folder = dataset("abc", photos=range(2))
    Image.new("L", (92, 112)).save(folder / "a/3.png")
    (row,) = cli("evaluate", "people", "--protocol", "first-1", "--format", "json").rows
    assert (row["failures_to_acquire"], row["rank1"]) == (3, 0.75)


@pytest.mark.slow
def test_demo(cli):
    gallery, default, *others = cli("demo", "--format", "json").rows
    assert gallery["recognition_rate"] >= 0.89 and gallery["strangers_named"] <= 0.02
    assert default["rank1"] > max(row["rank1"] for row in others)
    assert "Worst mistakes" in Path("facespan-demo.html").read_text()


@pytest.mark.slow
def test_reproduce_verification(cli):
    rows = cli("reproduce", "verification", "--format", "json").rows
    assert sum("ter" in row for row in rows) == 14
    assert all(row["ter"] < 0.086 for row in rows if row.get("method") == "4×4, r = 11")
    assert [row["holds"] for row in rows if "claim" in row][-1]


@pytest.mark.slow
@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_reproduce_nmf(cli):
    rows = cli("reproduce", "nmf", "--format", "json", "--report", "r.html").rows
    verdicts = {row["claim"]: row["holds"] for row in rows if "claim" in row}
    assert verdicts["Orthogonalising helps 1D NMF"] and verdicts["2D beats 1D"]
    assert all(
        part in Path("r.html").read_text() for part in ("Fig. 2", "Fig. 3", "Table 1", "Fig. 4")
    )


@pytest.mark.slow
def test_xm2vts_directory_layout(cli, rng):
    for person in range(295):
        Path(f"x/{person:03}").mkdir(parents=True)
        for number, photo in enumerate(
            rng.integers(0, 100, (8, 6, 5)) + rng.integers(0, 150, (6, 5))
        ):
            Image.fromarray(photo.astype("u1")).save(
                f"x/{person:03}/{person:03}_{number // 2 + 1}_{number % 2 + 1}.ppm"
            )
    Path("e").write_text(" ".join(f"{n:03}" for n in range(25)))
    Path("t").write_text("\n".join(f"{n:03}" for n in range(25, 95)))
    options = "--cropped --evaluation-impostors e --test-impostors t --format json".split()
    for configuration, genuine in ((1, 600), (2, 400)):
        protocol = f"lausanne-{configuration}"
        (row,) = cli(
            "evaluate", "x", "--method", "cslda", "--protocol", protocol, "--scores", "s", *options
        ).rows
        setting = fs.read_scores("s/cslda-evaluation.csv")
        assert (len(setting.genuine), len(setting.impostor)) == (genuine, 40_000)
        assert (row["genuine_claims"], row["impostor_claims"]) == (400, 112_000)
    rows = cli("reproduce", "verification", "--xm2vts", "x", *options).rows
    assert sum("ter" in row for row in rows) == 16


@pytest.mark.slow
def test_report_renders_in_a_browser(cli, dataset, tmp_path):
    browser = shutil.which("chromium") or pytest.skip("needs Chromium")
    folder = dataset([f"<b id=x>{n} $a_$ é" for n in range(20)], photos=range(4))
    cli(
        "evaluate", folder, "--cropped", "--method", "pixels", "--search-grid", "--report", "r.html"
    )
    # The page allows no script of its own, so a second page looks into it.
    (tmp_path / "look.html").write_text(
        "<iframe src=r.html width=400 onload='const d = this.contentDocument, all = [...d.images];"
        "document.body.textContent = JSON.stringify([all.length > 8,"
        "all.every(i => i.naturalWidth > 0),"
        "all.every(i => i.src.startsWith(`data:`)), !d.getElementById(`x`),"
        "d.body.textContent.includes(`<b id=x>`), d.documentElement.scrollWidth <= 400])'></iframe>"
    )
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking"
    flags += " --disable-component-update"
    flags += " --allow-file-access-from-files --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    command = [
        browser,
        *flags.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "look.html").as_uri(),
    ]
    assert (
        "[true,true,true,true,true,true]"
        in subprocess.run(command, capture_output=True, text=True, timeout=90).stdout
    )


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("ending, status", [("pipe", 141), ("interrupt", 130)])
@pytest.mark.slow
def test_closed_pipe_and_ctrl_c_end_quietly(dataset, tmp_path, ending, status):
    fs.Gallery(tmp_path / "g").enroll_dataset(dataset("a", photos=[0]))
    command = [
        *COMMAND,
        "identify",
        tmp_path / "g",
        *[tmp_path / "people"] * 600,
        "--format",
        "json",
    ]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        process.stdout.readline()
        if ending == "pipe":
            process.stdout.close()
        else:
            os.killpg(process.pid, signal.SIGINT)
            process.stdout.read()
        assert process.stderr.read().decode() == ""
        assert process.wait() == status


@pytest.mark.slow
def test_solver_runs_without_a_cache_directory(tmp_path):
    package = shutil.copytree(
        Path(fs.__file__).parent, tmp_path / "facespan", ignore=lambda *_: ["__pycache__"]
    )
    (
        package / "decomposition/solvers/__pycache__"
    ).touch()  # A file in the way stops even the superuser.
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull, "NUMBA_CACHE_DIR": ""}
    code = "import logging, facespan; logging.basicConfig(level='INFO')"
    code += "; print(facespan.NMF(1).fit([[3, 4]]).n_components_)"
    done = subprocess.run(
        [sys.executable, "-c", code],
        cwd=tmp_path,
        env=os.environ | nowhere,
        capture_output=True,
        text=True,
    )
    assert done.stdout == "1\n"
    assert "Compiling" in done.stderr and "NUMBA_CACHE_DIR" in done.stderr


def test_evaluate_does_not_probe_with_an_enrolled_photo(cli, dataset):
    folder = dataset("ab")
    shutil.copy(folder / "a/1.png", folder / "a/9.png")
    result = cli("evaluate", "people", "--cropped", "--protocol", "first-2", "--format", "json")
    assert result.rows[0]["genuine_claims"] == 4
    assert "used once" in result.err
    shutil.copy(folder / "a/1.png", folder / "b/9.png")
    assert "under another name" in cli("evaluate", "people", "--cropped", status=2).err


def test_settings_change_without_photos(cli, dataset):
    cli("enroll", "g", dataset("ab"), "--cropped")
    cli("enroll", "g", "--stranger-rate", 0.05)
    assert cli("info", "g", "--format", "json").rows[0]["stranger_rate"] == 0.05
