"""The subcommands that measure methods and write reports."""

import os
import shutil
import textwrap
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import facespan
from facespan._core.errors import InputError
from facespan.cli import options
from facespan.cli.commands import serving
from facespan.cli.models import ensure_default_model
from facespan.cli.output import Format, prepare_report, print_records, print_table, print_text, warn
from facespan.cli.running import FAILED
from facespan.recognition.methods import DEFAULT, check_method

if TYPE_CHECKING:
    from facespan.evaluation.outcome import Outcome


class Paper(StrEnum):
    NMF = "nmf"
    VERIFICATION = "verification"


class ScoreForm(StrEnum):
    CSV = "csv"
    FOUR = "four-column"
    FIVE = "five-column"
    TWO = "two-column"
    PAIR = "pair"


def demo(
    report: options.ReportPath = Path("facespan-demo.html"),
    serve: Annotated[
        bool, Option("--serve", help="Show the page instead, on these faces.")
    ] = False,
    port: options.Port = None,
    browser: options.Browser = None,
    output: options.Output = Format.TABLE,
) -> int:
    """Recognise the ORL faces, with no data of your own, and write an HTML report."""
    if serve:
        from facespan.papers.demo_gallery import create_demo_gallery

        serving.check_extra()
        with TemporaryDirectory(prefix="facespan-demo-") as directory:
            gallery, sample = create_demo_gallery(Path(directory))
            return serving.run_server(gallery, {}, "127.0.0.1", port, browser, sample)
    from facespan.papers.demo import run_demo

    prepare_report(report)
    return _print_outcome(run_demo(), report, output)


def evaluate(
    dataset: Annotated[
        Path | None,
        Argument(help="A folder per person, a list of paths and names, or an .npz of embeddings."),
    ] = None,
    cropped: options.Cropped = False,
    method: Annotated[
        list[str] | None, Option(help=f"Repeat it to compare: {options.METHOD_NAMES}.")
    ] = None,
    pairs: Annotated[
        Path | None,
        Option(metavar="FILE", help="Pairs in CSV, or LFW's, CALFW's, CFP's or a .bin pack."),
    ] = None,
    groups: Annotated[
        Path | None, Option(metavar="FILE", help="A table of names and groups, to measure each.")
    ] = None,
    group_column: Annotated[
        str | None,
        Option(metavar="HEADING", help="The groups' column, in --groups or else in the list."),
    ] = None,
    protocol: Annotated[
        str | None,
        Option(
            help="first-K, random-K, open-set-K or verification-K, with K photos enrolled (without "
            "-K: half, up to five); orl; lausanne-1 or lausanne-2. By default, first."
        ),
    ] = None,
    repeats: Annotated[int, Option(min=1, max=1000, help="Splits, for random and open-set.")] = 10,
    seed: Annotated[int, Option(min=0, help="For random and open-set.")] = 0,
    stranger_rate: Annotated[
        float, Option(min=0, max=1, help="The target FPIR, for open-set.")
    ] = 0.01,
    evaluation_impostors: options.ImpostorList = None,
    test_impostors: options.ImpostorList = None,
    search_grid: Annotated[
        bool, Option("--search-grid", help="Also search modular 2DPCA's grid and rank.")
    ] = False,
    model: options.ModelChoice = None,
    min_face: options.MinFace = None,
    report: options.ReportPath = None,
    scores: Annotated[Path | None, Option(metavar="FOLDER", help="Write score files.")] = None,
    score_form: Annotated[ScoreForm, Option(help="bob's forms, or PyEER's pair.")] = ScoreForm.CSV,
    output: options.Output = Format.TABLE,
) -> int:
    """Compare methods on labelled faces."""
    if not dataset and not pairs:
        raise InputError("Give a data set, or --pairs")
    methods, suffix = method or [DEFAULT], dataset.suffix.lower() if dataset else ""
    for name in methods:
        check_method(name, None if DEFAULT in methods else model)
    impostors = (evaluation_impostors, test_impostors)
    plan = facespan.Protocol(protocol or "first", repeats, seed, stranger_rate, impostors)
    prepare_report(report)
    if DEFAULT in methods and model is None and suffix != ".npz":
        ensure_default_model()
    outcome = facespan.evaluate(
        dataset,
        methods,
        None if (pairs or suffix == ".bin") and not protocol else plan,
        pairs=pairs,
        groups=groups,
        group_column=group_column,
        cropped=cropped,
        min_face=min_face,
        model=model,
        scores=scores,
        score_form=score_form,
        search_grid=search_grid,
    )
    return _print_outcome(outcome, report, output)


def metrics(
    scores: Annotated[
        list[str] | None,
        Argument(
            metavar="[NAME=]FILE…",
            help="One score file, or an evaluation and a test file. To compare systems, put a name "
            "before each one's files.",
        ),
    ] = None,
    genuine: Annotated[
        list[str] | None, Option(metavar="[NAME=]FILE", help="Genuine scores, one a line.")
    ] = None,
    impostor: Annotated[
        list[str] | None, Option(metavar="[NAME=]FILE", help="Impostor scores, one a line.")
    ] = None,
    threshold: Annotated[
        float | None, Option(help="Give the error rates at this threshold.")
    ] = None,
    fmr: Annotated[
        float | None,
        Option(
            min=0, max=1, help="Set the threshold for this false match rate, not the equal error."
        ),
    ] = None,
    distances: Annotated[bool, Option("--distances", help="Lower means more alike.")] = False,
    distances_of: Annotated[
        list[str] | None, Option(metavar="NAME", help="The same, for one of several systems.")
    ] = None,
    report: options.ReportPath = None,
    output: options.Output = Format.TABLE,
) -> int:
    """Error rates and curves from the score files of one system, or of several side by side."""
    prepare_report(report)
    files, genuines, impostors = (
        _group_by_system(paths_of_system or []) for paths_of_system in (scores, genuine, impostor)
    )
    is_paired = genuines.keys() == impostors.keys() and not genuines.keys() & files.keys()
    sizes = [
        *map(len, files.values()),
        *(2 * len(v) for v in (*genuines.values(), *impostors.values())),
    ]
    if not is_paired or not sizes or max(sizes) > 2:
        raise InputError(
            "Give one score file, an evaluation and a test file, or --genuine with --impostor; "
            "to compare systems, give each one's files as NAME=FILE"
        )
    tests: dict[str, object] = {name or paths[-1].name: paths[-1] for name, paths in files.items()}
    for name, (first,) in genuines.items():
        (second,) = impostors[name]
        tests[name or f"{first.name} and {second.name}"] = facespan.read_score_pair(first, second)
    evaluation = {
        name or paths_of_system[-1].name: paths_of_system[0]
        for name, paths_of_system in files.items()
        if len(paths_of_system) == 2
    }
    outcome = facespan.measure(
        tests,
        evaluation=evaluation,
        threshold=threshold,
        fmr=fmr,
        distances=distances or distances_of or False,
    )
    return _print_outcome(outcome, report, output)


def _group_by_system(arguments: list[str]) -> dict[str, list[Path]]:
    """Files without a name are under "". A file that is there may have = in its own name."""
    systems: dict[str, list[Path]] = {}
    for argument in arguments:
        name, _, path = argument.partition("=")
        is_named = path and not os.path.exists(argument)  # noqa: PTH110
        systems.setdefault(name if is_named else "", []).append(
            Path(path).expanduser() if is_named else Path(argument)
        )
    return systems


def reproduce(
    paper: Annotated[Paper, Argument(help="nmf: Gao and Pan. verification: Yuan and Wu.")],
    full: Annotated[
        bool, Option("--full", help="For nmf: use the paper's slow solver throughout.")
    ] = False,
    xm2vts: Annotated[
        Path | None,
        Option(metavar="FOLDER", help="For verification: your copy of XM2VTS, in place of ORL."),
    ] = None,
    cropped: options.Cropped = False,
    evaluation_impostors: options.ImpostorList = None,
    test_impostors: options.ImpostorList = None,
    report: options.ReportPath = None,
    output: options.Output = Format.TABLE,
) -> int:
    """A paper's tables and figures, ours beside theirs."""
    from facespan.evaluation.loading import load_crops
    from facespan.papers import gao_pan, yuan_wu

    if xm2vts if paper == Paper.NMF else full:
        raise InputError("--full belongs to nmf, and --xm2vts to verification")
    prepare_report(report)
    if paper == Paper.NMF:
        return _print_outcome(gao_pan.reproduce(facespan.load_orl(), full), report, output)
    plan = facespan.Protocol(
        "lausanne-2" if xm2vts else "orl", impostor_lists=(evaluation_impostors, test_impostors)
    )
    faces = load_crops(xm2vts, cropped) if xm2vts else facespan.load_orl()
    return _print_outcome(yuan_wu.reproduce(faces, plan), report, output)


def _print_outcome(outcome: Outcome, report: Path | None, output: Format) -> int:
    if output == Format.TABLE:
        width = min(100, shutil.get_terminal_size().columns)
        print_text(textwrap.fill(outcome.report.text, width))
        shown = [
            section for section in outcome.report.sections if section.table or section.is_finding
        ]
        for section in shown:
            print_text(f"\n{section.title}" if len(shown) > 1 else "")
            if section.table:
                print_table(section.table)
            else:
                print_text(textwrap.fill(section.text, width))
    else:
        print_records(outcome.records, output)
    if report:
        outcome.report.write(report)
        warn(f"Wrote {report}")
    return FAILED if outcome.unreadable else 0
