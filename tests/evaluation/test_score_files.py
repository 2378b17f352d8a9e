import bz2
import gzip
import lzma
import os
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import facespan as fs
from facespan.evaluation.claims import Claims, Identities

HEADER = "probe_template_id,probe_subject_id,probe_key,bio_ref_template_id,bio_ref_subject_id,score"


@pytest.fixture
def claims(rng):
    probe, claimed = np.indices((60, 4)).reshape(2, -1)
    names = ["Zoë O'Neil", '=1+"a",b', "007", "7"]
    identities = Identities(
        probe % 4, claimed, probe, names, [f"my photo {n}.png" for n in range(60)]
    )
    genuine = identities.person == identities.claimed
    return Claims(rng.normal(1.5 * genuine), genuine, identities)


def read(tmp_path, text):
    (tmp_path / "scores").write_bytes(text.encode() if isinstance(text, str) else text)
    return fs.read_scores(tmp_path / "scores")


@pytest.mark.parametrize("form", ["csv", "four-column", "five-column", "two-column", "pair"])
def test_round_trip(claims, tmp_path, form):
    fs.write_scores(claims, tmp_path / "s.txt", form)
    pair = tmp_path / "s-genuine.txt", tmp_path / "s-impostor.txt"
    again = fs.read_score_pair(*pair) if form == "pair" else fs.read_scores(tmp_path / "s.txt")
    np.testing.assert_array_equal(again.genuine, claims.genuine)
    np.testing.assert_array_equal(again.impostor, claims.impostor)
    if again.identities:
        np.testing.assert_array_equal(again.to_table().scores, claims.to_table().scores)


@pytest.mark.parametrize(
    "text",
    [
        "1 0.5\n-1 0.25\n",
        "1 0.5\n0 0.25\n",
        "\ufeff+1\t5e-1\r\n\r\n-1.0\t.25",
        "label,score\n1,0.5\n-1,0.25\n,\n",
        "# made by hand\n1;0.5\n-1;0.25\n",
        "a a 1 0.5\nb a 1 0.25\n",
        "a m a 1 0.5\n  b  m  a  1  0.25  \n",
        f"{HEADER}\n1,a\xa0b,k,r,a b,0.5\n1,a b,k,r,c,0.25\n",
        'Score; bio_ref_subject_id;probe_subject_id;note\n"0.5";a;a;\n0.25;b;a;x\n',
    ],
)
def test_score_file_variants(tmp_path, text):
    actual = read(tmp_path, text)
    assert (actual.genuine.tolist(), actual.impostor.tolist()) == ([0.5], [0.25])


@pytest.mark.parametrize(
    "text, message",
    [
        ("1 0.5\n\n-1 0,25\n", "line 3"),
        ("1 0.5\n2 0.25\n", "line 2.*0 or -1"),
        ("a a 1 0.5\nb a 0.25\n", "line 2"),
        ("0.5\n0.25\n", "--genuine"),
        (f"{HEADER}\n1,,k,r,,0.5\n", "line 2"),
        ("1,5\n0,25\n", "decimal comma"),
        ("1 1\n0 0\n-1 0\n", "both 0 and -1"),
        ("1 inf\n", "infinite"),
        ("", "no scores"),
        ("1 0.5\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_ambiguous_file_reports_the_cause(tmp_path, text, message):
    with pytest.raises(fs.InputError, match=message):
        read(tmp_path, text)


PIECES = [
    *'1 ,;\t\n\r"#\0é',
    "-1",
    "0.5",
    "nan",
    "1e999",
    "score",
    "a",
    HEADER,
    "1 0.5\n",
    "a b c 1\n",
]


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_any_text_is_read_or_rejected(capped, tmp_path, text):
    with suppress(fs.InputError):
        assert len(read(tmp_path, text).scores) > 0
    with suppress(fs.InputError):
        assert len(fs.read_score_pair(*[tmp_path / "scores"] * 2).genuine) > 0


@pytest.mark.slow
def test_bob_reads_our_file_and_agrees(claims, tmp_path):
    measure = pytest.importorskip("bob.measure")
    fs.write_scores(claims, tmp_path / "s.txt", "two-column")
    impostor, genuine = measure.load.split(str(tmp_path / "s.txt"))
    ours = fs.metrics.equal_error(claims.genuine, claims.impostor)
    assert measure.farfrr(impostor, genuine, ours.threshold) == pytest.approx((ours.fmr, ours.fnmr))
    assert measure.eer(impostor, genuine) == pytest.approx(ours.hter, abs=1 / len(genuine))


def test_pyeer_reads_our_files_and_agrees(claims, tmp_path):
    stats = pytest.importorskip("pyeer.eer_info")
    fs.write_scores(claims, tmp_path / "s.txt", "pair")
    both = [np.loadtxt(tmp_path / f"s-{kind}.txt") for kind in ("genuine", "impostor")]
    ours = fs.metrics.equal_error(claims.genuine, claims.impostor)
    assert stats.get_eer_stats(*both).eer == pytest.approx(ours.hter, abs=1 / len(both[0]))


def test_threshold_from_evaluation_file_applies_to_test_file(cli, tmp_path):
    (tmp_path / "dev").write_text("1 3\n1 4\n-1 0\n-1 1\n")
    (tmp_path / "test").write_text("1 1.5\n1 5\n1 nan\n-1 2\n-1 0\n-1 0\n-1 0\n")
    (row,) = cli("metrics", "dev", "test", "--format", "json").rows
    assert [row[key] for key in ("threshold", "fmr", "fnmr", "failures_to_acquire")] == [
        2,
        0.25,
        0.5,
        1,
    ]


def test_distances(cli, tmp_path):
    (tmp_path / "g").write_text("1\n2\n")
    (tmp_path / "i").write_text("3\n4\n")
    pair = "metrics", "--genuine", "g", "--impostor", "i"
    assert "--distances" in cli(*pair).err
    (row,) = cli(*pair, "--distances", "--threshold", 3, "--format", "json").rows
    assert [row[key] for key in ("eer", "eer_threshold", "fmr", "fnmr")] == [0, 2.5, 0.5, 0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text", ["1 1.0\n-1 0.9999999999999999", "1 1e308\n-1 -1e308", "1 0\n-1 0"]
)
def test_report_of_extreme_scores(cli, tmp_path, text):
    (tmp_path / "s").write_text(text)
    cli("metrics", "s", "--report", "r.html")
    assert "Trade-offs" in (tmp_path / "r.html").read_text()


@pytest.mark.parametrize("twin", ["ADA", "ａｄａ"])
def test_similar_ids_warn(tmp_path, caplog, twin):
    (tmp_path / "s").write_text(
        f"ada ada 1 0.9\nada {twin} 2 0.8\nada bo 3 0.1\n", encoding="utf-8"
    )
    assert len(fs.read_scores(tmp_path / "s").impostor) == 2
    assert f"'ada' and '{twin}'" in caplog.text


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_compressed_file_is_reported(tmp_path, module):
    (tmp_path / "s").write_bytes(module.compress(b"1 0.9\n-1 0.1\n" * 9))
    with pytest.raises(fs.InputError, match=r"compressed.*unpack"):
        fs.read_scores(tmp_path / "s")


@pytest.mark.skipif(os.name != "posix", reason="needs these characters in a name")
@pytest.mark.parametrize("form", ["csv", "four-column"])
def test_escape_codes_in_directory_names_are_not_written(cli, dataset, tmp_path, form):
    dataset(["a\x1b[2J", "b\x9b\nc"])
    cli(*f"evaluate people --cropped --method pixels --scores s --score-form {form}".split())
    (path,) = (tmp_path / "s").iterdir()
    assert all(line.isprintable() for line in path.read_text(encoding="utf-8").split("\n"))
    assert len(fs.read_scores(path).genuine) == 4
