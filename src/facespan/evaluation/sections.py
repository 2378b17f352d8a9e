"""The sections that every evaluation's report shares. Matplotlib loads only if they are drawn."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from facespan.evaluation.summary import Summary
from facespan.reports.page import CaptionedImage, Chart, Section
from facespan.reports.tables import tabulate_figures

if TYPE_CHECKING:  # These load scikit-learn, which measuring a score file does not need.
    from facespan.evaluation.grids import GridSearch
    from facespan.evaluation.mistakes import Mistake
    from facespan.io.datasets import Faces

_TERMS = {
    "rank1": "Rank-1 is the share of probes whose best match is the right person.",
    "accuracy": "Accuracy is the mean over the folds, and its standard error is from their spread. "
    "TAR is the share of true pairs accepted when at most that share (FAR) of false ones is. For "
    "TAR and EER, a true pair without a face is refused, and a false one is left out.",
    "eer": "EER is the error rate where false matches and false non-matches are equally common.",
    "fmr": "At the threshold, FMR (or FAR) is the share of impostor claims accepted, FNMR (or FRR) "
    "that of genuine claims refused, and TER their sum.",
    "fpir": "At the threshold, FPIR is the share of strangers who get a name, and FNIR that of "
    "enrolled people's probes that do not get their own.",
    "eer_interval": "The ranges are 95% intervals, from resampling people.",
}


def build_result_sections(summaries: Sequence[Summary]) -> list[Section]:
    figures = [summary.figures for summary in summaries]
    terms = " ".join(
        text for key, text in _TERMS.items() if any(key in record for record in figures)
    )
    if any(record.get("failures_to_acquire") for record in figures):
        terms += " A claim that is not acquired has no score, and is left out of EER, FMR and FNMR."
    charts = [build_curves_chart("det", summaries), build_curves_chart("roc", summaries)]
    if all(summary.cmc is not None for summary in summaries):
        charts.append(build_curves_chart("cmc", summaries))
    line = "the threshold" if "threshold" in figures[0] else "the threshold of the equal error"
    return [
        Section("Results", terms, tabulate_figures(figures)),
        Section("Trade-offs", "On DET lower is better; on the others, higher.", charts=charts),
        Section(
            "Scores",
            f"The less the two kinds overlap, the better. The dashed line is {line}.",
            charts=[Chart(f"Scores of {s.name}", partial(_draw_scores, s)) for s in summaries],
        ),
    ]


def build_curves_chart(kind: str, summaries: Sequence[Summary], title: str | None = None) -> Chart:
    def draw(ax: Any) -> None:
        from facespan.reports import plots

        for summary in summaries:
            getattr(plots, f"plot_{kind}")(summary.cmc if kind == "cmc" else summary.curve, ax)
        ax.legend(ax.lines, [summary.name for summary in summaries])
        ax.set_title(title or ax.get_title())

    return Chart(title or f"{kind.upper()} curves", draw)


def build_mistakes_section(name: str, faces: Faces, mistakes: Sequence[Mistake]) -> Section:
    groups = [
        [
            CaptionedImage(
                faces.images[mistake.probe], f"Probe\n{faces.paths[mistake.probe].name}"
            ),
            CaptionedImage(
                faces.images[mistake.impostor], f"Taken for\n{faces.labels[mistake.impostor]}"
            ),
            CaptionedImage(
                faces.images[mistake.reference], f"Really\n{faces.labels[mistake.reference]}"
            ),
        ]
        for mistake in mistakes
    ]
    text = "" if mistakes else "No probe of an enrolled person was taken for someone else."
    return Section(f"Worst mistakes: {name}", text, pictures=groups)


def build_grid_section(search: GridSearch) -> Section:
    def draw(ax: Any) -> None:
        from facespan.reports.plots import plot_grid_search

        plot_grid_search(search, ax)

    text = f"Modular 2DPCA with CSKDA, searched on the training photos alone. {search.verdict()}"
    chart = Chart("Errors by grid and rank", draw)
    return Section("Choosing the block grid", text, charts=[chart], is_finding=True)


def _draw_scores(summary: Summary, ax: Any) -> None:
    from facespan.reports.plots import plot_scores

    threshold = summary.figures.get("threshold", summary.figures.get("eer_threshold"))
    plot_scores(summary.genuine, summary.impostor, ax, threshold).set_title(summary.name)
