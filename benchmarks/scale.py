"""More images than fit in memory: from disk, and on a Dask cluster. It writes 2 GB."""

import tracemalloc
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from common import compute_light_angles, load_dataset, print_table, resize_images, time_call

from facespan import BilateralNMF, MixedBasisNMF, Modular2DPCA


def write_stack(path, images, count):
    """Shifted copies, with all the copies of one image together: the worst order for a stream."""
    stack = np.lib.format.open_memmap(path, "w+", np.uint8, (count, *images.shape[1:]))
    for image, rows in zip(images, np.array_split(np.arange(count), len(images)), strict=True):
        shifted = np.stack(
            [np.roll(image, (row % 5 - 2, row // 5 - 2), (0, 1)) for row in range(25)]
        )
        stack[rows[0] : rows[-1] + 1] = shifted[rows % 25]
    stack.flush()
    return np.load(path, mmap_mode="r")


def load_sorted_images(data):
    yale, _, paths = load_dataset(data, "yaleb")
    return np.concatenate(
        [
            load_dataset(data, "orl")[0],
            resize_images(yale[np.argsort(compute_light_angles(paths))], (112, 92)),
        ]
    )


def time_streaming(data):
    def compute_error(model):
        return np.linalg.norm(model.inverse_transform(model.transform(sample)) - sample)

    def generate_rows():
        for count in (20_000, 200_000):
            stack = write_stack(directory / f"{count}.npy", images, count)
            for model in (BilateralNMF(), MixedBasisNMF(), Modular2DPCA())[
                : 3 if count < 10**5 else 1
            ]:
                tracemalloc.start()
                seconds, _ = time_call(partial(model.fit, stack), 1)
                peak = tracemalloc.get_traced_memory()[1] / 1e6
                tracemalloc.stop()
                yield (
                    type(model).__name__,
                    f"{count:,}",
                    seconds,
                    f"{1e6 * seconds / count:.0f}",
                    f"{peak:.0f}",
                )

    images = load_sorted_images(data)
    BilateralNMF().fit(images[:50])
    with TemporaryDirectory() as name:
        directory = Path(name)
        print_table(
            "Fits from disk, 112×92",
            ["Model", "Images", "Seconds", "µs an image", "Peak MB"],
            generate_rows(),
        )
        stack = np.load(directory / "20000.npy", mmap_mode="r")
        sample, chunked = np.array(stack[::23]), BilateralNMF()
        for first in range(0, len(stack), 1000):
            chunked.partial_fit(stack[first : first + 1000])
        shuffled = np.random.default_rng(0).permutation(np.array(stack))
        reference = compute_error(BilateralNMF(n_passes=5).fit(shuffled))
        gaps = [
            f"{compute_error(model) / reference - 1:+.2%}"
            for model in (BilateralNMF().fit(stack), chunked)
        ]
    print_table(
        "Error on sorted images, against five passes in memory on shuffled ones",
        ["`fit`", "`partial_fit`"],
        [gaps],
    )


def read_rows(path, first, count):
    return np.array(np.load(path, mmap_mode="r")[first : first + count])


def time_cluster(data):
    import dask
    import dask.array as da
    from distributed import Client, LocalCluster

    with TemporaryDirectory() as directory:
        path, seconds = Path(directory) / "images.npy", []
        write_stack(path, load_sorted_images(data), 100_000)
        chunks = [dask.delayed(read_rows)(path, first, 2000) for first in range(0, 100_000, 2000)]
        images = da.concatenate(
            [da.from_delayed(chunk, (2000, 112, 92), np.uint8) for chunk in chunks]
        )
        for workers in (1, 2):
            options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
            with LocalCluster(n_workers=workers, **options) as local, Client(local):
                BilateralNMF().fit(images[:16000])
                seconds.append(time_call(lambda: BilateralNMF().fit(images), 1)[0])
    row = [*seconds, f"{seconds[0] / seconds[1]:.2f}×"]
    print_table(
        "100,000 images on single-threaded Dask workers", ["One, s", "Two, s", "Faster"], [row]
    )


SUITES = [time_streaming, time_cluster]
