"""The same pass, wherever the images are."""

import os
import pickle
import signal
import tracemalloc

import array_api_strict as strict
import numpy as np
import pytest
from sklearn.base import clone
from threadpoolctl import threadpool_limits

import facespan as fs
from facespan._core import stacks

MODELS = [fs.BilateralNMF(8), fs.MixedBasisNMF(8), fs.Modular2DPCA()]


def error(model, images):
    return np.linalg.norm(model.inverse_transform(model.transform(images)) - images)


@pytest.fixture
def small_samples(monkeypatch):
    monkeypatch.setattr(stacks, "SAMPLE_PIXELS", 64 * 112 * 92)


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_lazily_read_directory_gives_the_same_features(dataset, orl, model):
    lazy = fs.load_faces(dataset("abcdefg", photos=range(10)), lazy=True).images
    np.testing.assert_allclose(
        clone(model).fit_transform(lazy), clone(model).fit_transform(orl.images[:70])
    )


def test_memory_map_is_never_loaded_whole(orl, tmp_path, small_samples):
    np.save(tmp_path / "images.npy", np.tile(orl.images, (12, 1, 1)))
    mapped, model = (
        np.load(tmp_path / "images.npy", mmap_mode="r"),
        fs.BilateralNMF(8).fit(orl.images),
    )
    reference = error(model, orl.images)
    tracemalloc.start()
    with threadpool_limits(2):
        model.fit(mapped).transform(mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 2
    assert error(model, orl.images) < 1.01 * reference


def test_bad_value_outside_the_sample_is_found(orl, small_samples):
    images = orl.images.astype("f")
    images[333, 5, 5] = -1
    with pytest.raises(ValueError, match="Negative"):
        fs.BilateralNMF(4).fit(images)


@pytest.mark.parametrize("model", [*MODELS[:2], fs.SerialNMF(8)], ids=repr)
@pytest.mark.slow
def test_partial_fit_retains_early_batches(orl, model, small_samples):
    images = np.concatenate([orl.images[:200], np.roll(orl.images[200:], 50, axis=1)])
    streamed = clone(model)
    for chunk in np.split(images, 8):
        streamed.partial_fit(chunk)
    assert error(streamed, images) < 1.015 * error(clone(model).fit(images), images)


@pytest.mark.parametrize("kind", [fs.BilateralNMF, fs.SerialNMF])
def test_partial_fit_resumes_after_fit(orl, kind):
    images, odd = orl.images[:200], np.roll(orl.images[:1], 50, axis=1)
    model = kind(8).fit(images)
    before = error(model, images)
    assert error(model.partial_fit(odd), images) < 1.02 * before
    assert error(kind(8).partial_fit(odd), images) > 1.05 * before


def test_long_lines_get_no_scatter_matrix(rng):
    rows = rng.random((20, 5000), "f")
    model = fs.BilateralNMF(3).fit(rows)
    assert len(pickle.dumps(model)) < rows.nbytes
    with pytest.raises(ValueError, match="2,048 pixels a side"):
        model.partial_fit(rows)


def test_partial_fit_holds_no_photos(orl):
    model = fs.BilateralNMF(8).partial_fit(orl.images[:1])
    size = len(pickle.dumps(model))
    for chunk in np.split(orl.images[1:], 7):
        model.partial_fit(chunk)
    assert len(pickle.dumps(model)) < 1.01 * size
    at_once = fs.BilateralNMF(8).partial_fit(orl.images[::-1])
    assert error(model, orl.images) == pytest.approx(error(at_once, orl.images), rel=2e-3)
    assert error(model, orl.images) < 1.01 * error(fs.BilateralNMF(8).fit(orl.images), orl.images)


def test_partial_fit_of_2dpca_is_exact(rng):
    images, streamed = rng.random((30, 12, 8)) + np.arange(30)[:, None, None], fs.Modular2DPCA()
    for chunk in np.split(images, [1, 12]):
        streamed.partial_fit(chunk)
    np.testing.assert_allclose(streamed.basis_, fs.Modular2DPCA().fit(images).basis_, atol=1e-8)


@pytest.mark.parametrize("kind", ["faces", "noise"])
@pytest.mark.parametrize(
    "model",
    [
        fs.NMF(3),
        fs.NMF(3, solver="mu"),
        fs.NMF(3, beta_loss=1, alpha_W=1e-4),
        fs.BilateralNMF(3, max_iter=12),
    ],
    ids=repr,
)
@pytest.mark.parametrize("device_name", ["device1", "no_float64"])
@pytest.mark.slow
def test_arrays_of_another_library_stay_on_their_device(orl, rng, model, kind, device_name):
    images = (
        orl.images[:60, ::8, ::8].astype("f") if kind == "faces" else rng.random((60, 14, 12), "f")
    )
    data = images.reshape(60, -1) if isinstance(model, fs.NMF) else images
    device, model = strict.Device(device_name), clone(model)
    rebuilt = model.inverse_transform(model.fit_transform(strict.asarray(data, device=device)))
    assert rebuilt.device == device
    residual = np.linalg.norm(np.asarray(rebuilt.to_device(strict.Device("CPU_DEVICE"))) - data)
    assert residual == pytest.approx(error(model.fit(data), data), rel=0.01)


@pytest.fixture
def client():
    distributed = pytest.importorskip("distributed")
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.mark.slow
def test_on_a_cluster(client, orl, dataset, tmp_path):
    import dask.array as da
    import joblib

    images = da.from_array(orl.images, chunks=(64, 56, 92))
    for model in MODELS:
        expected = clone(model).fit_transform(orl.images)
        features = clone(model).fit_transform(images)
        assert isinstance(features, da.Array)
        np.testing.assert_allclose(features.compute(), expected, atol=2e-3 * expected.max())

    before = len(client.get_task_stream())
    with joblib.parallel_config("dask"):
        np.testing.assert_array_equal(
            fs.load_faces(dataset("ab", photos=range(10))).images, orl.images[:20]
        )
    assert len(client.get_task_stream()) > before

    def read_or_die(block, block_id=None):
        """Kills its worker on the second read of one block: in the pass, after the sample."""
        if block_id[0] == 3:
            with (tmp_path / "reads").open("a") as file:
                reads = file.tell() + file.write("x")
            if reads == 2:
                os.kill(os.getpid(), signal.SIGKILL)
        return block

    whole = images.rechunk((64, -1, -1))
    survived = fs.BilateralNMF(8).fit(whole.map_blocks(read_or_die, meta=orl.images[:0]))
    assert (tmp_path / "reads").stat().st_size > 2
    np.testing.assert_allclose(
        survived.row_basis_, fs.BilateralNMF(8).fit(whole).row_basis_, atol=1e-5
    )
