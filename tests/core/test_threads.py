"""facespan as a guest in someone's program."""

import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from joblib import parallel_config
from threadpoolctl import ThreadpoolController, threadpool_limits

import facespan as fs
from facespan._core import threads
from facespan._core.jobs import map_files
from facespan._core.threads import map_threads


def list_thread_ids():
    def get_thread_id(_):
        return threading.get_ident()

    return {*map_files(get_thread_id, range(50)), *threads.map_threads(get_thread_id, range(50))}


@pytest.mark.parametrize("cap", [lambda: parallel_config(n_jobs=1), lambda: threadpool_limits(1)])
def test_thread_limit_is_respected(cap):
    with cap():
        assert list_thread_ids() == {threading.get_ident()}


def test_blas_limit_is_restored_from_another_thread():
    def get_thread_counts():
        return [library.num_threads for library in threads._get_blas_controller().lib_controllers]

    expected, limit = get_thread_counts(), threads.limit_blas_threads()
    with ThreadPoolExecutor(1) as executor:
        with threads.limit_blas_threads():
            executor.submit(limit.__enter__).result()
        assert set(get_thread_counts()) <= {1}
        executor.submit(limit.__exit__, None, None, None).result()
    assert get_thread_counts() == expected


def test_omp_num_threads_applies_without_blas(monkeypatch):
    monkeypatch.setattr(
        threads, "_get_blas_controller", lambda: ThreadpoolController().select(user_api="none")
    )
    monkeypatch.setattr(threads, "get_cpu_count", lambda: 8)
    monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
    assert threads.get_thread_count() == 3
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert list_thread_ids() == {threading.get_ident()}


def test_inference_runs_on_the_calling_thread(models, portrait):
    photo = portrait(1, 0)
    with threadpool_limits(1):
        fs.embed(photo, model="sface")
        process, thread = time.process_time(), time.thread_time()
        for _ in range(20):
            fs.embed(photo, model="sface")
    assert time.thread_time() - thread > 0.7 * (time.process_time() - process)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_multiprocessing_backend(dataset):
    with parallel_config("multiprocessing", n_jobs=2):
        assert len(fs.load_faces(dataset("ab")).images) == 8


def test_map_files_bounds_its_buffer():
    done = []
    results = map_files(done.append, range(5000))
    next(results)
    threading.Event().wait(0.2)
    assert len(done) < 300
    assert len([*results]) == 4999


def test_warning_filters_are_unchanged(dataset, tmp_path, monkeypatch):
    folder, gallery = dataset("ab"), fs.Gallery(tmp_path / "g", cropped=True)
    gallery.enroll_dataset(folder)  # Imports may set filters.
    before = [*warnings.filters]
    with monkeypatch.context() as patch:
        patch.setattr(warnings, "catch_warnings", None)
        assert [results[0].name for results in gallery.identify_all(folder)] == [*"aaaabbbb"]
        assert not fs.load_faces(folder).unreadable
    assert warnings.filters == before


def test_map_threads_keeps_order_and_raises_first_error():
    def inverse(item):
        return map_threads(lambda value: 1 / value, [item, item])[0]

    assert map_threads(inverse, range(1, 99)) == [1 / value for value in range(1, 99)]
    with pytest.raises(ZeroDivisionError):
        map_threads(inverse, [0, None, 1, 2])
