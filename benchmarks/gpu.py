"""`NMF` on a CUDA GPU, beside torchnmf. It needs PyTorch, CuPy and torchnmf."""

import warnings
from time import perf_counter

import numpy as np
from common import print_table
from matrices import list_cases
from nmf import compute_error
from scipy import sparse

from facespan import NMF

warnings.filterwarnings("ignore", "Maximum number of iterations|Sparse")

CASES = [
    ("ORL", 40),
    ("Reuters counts", 20),
    ("Odd articles, TF-IDF", 50),
    ("Faces94", 30),
    ("LFW", 50),
    ("Indian Pines", 12),
]
RUNS = 3


def to_device(matrix, library):
    if library == "cupy":
        import cupy
        from cupyx.scipy.sparse import csr_matrix

        return (
            csr_matrix(sparse.csr_matrix(matrix)) if sparse.issparse(matrix) else cupy.array(matrix)
        )
    import torch

    if not sparse.issparse(matrix):
        return torch.from_numpy(matrix).cuda()
    entries = matrix.tocoo()
    indices = np.array([entries.row, entries.col], np.int64)
    return torch.sparse_coo_tensor(indices, entries.data, matrix.shape).coalesce().cuda()


def to_host(array):
    return array.get() if hasattr(array, "get") else array.detach().cpu().numpy()


def fit_ours(data, rank, beta, seed, **options):
    model = NMF(rank, beta_loss=beta, random_state=seed, **options)
    return model.fit_transform(data), model.components_


def fit_torchnmf(data, rank, beta, seed, **options):
    import torch
    from torchnmf.nmf import NMF as TorchNMF

    torch.manual_seed(seed)
    with torch.device("cuda"):
        model = TorchNMF(data.shape, rank=rank)
    model.fit(data, beta=beta, **options)
    return model.H, model.W.T


def measure_fit(fit, case, data, beta, **options):
    """The median seconds and error, after one run that warms the kernels up."""
    import torch

    results = []
    for seed in range(RUNS + 1):
        torch.cuda.synchronize()
        started = perf_counter()
        factors = fit(data, case.rank, beta, seed, **options)
        torch.cuda.synchronize()
        seconds = perf_counter() - started
        results.append((seconds, compute_error(case.matrix, *map(to_host, factors), beta)))
    return np.median(results[1:], axis=0)


def time_to_reach(goal, fit, case, data, beta, step_counts, **options):
    for step_count in step_counts:
        seconds, error = measure_fit(fit, case, data, beta, max_iter=step_count, **options)
        if error <= goal:
            return seconds, True
    return seconds, False


def compare_case(case, beta):
    data = to_device(case.matrix, "torch")
    slow, goal = measure_fit(fit_torchnmf, case, data, beta)
    fast, error = measure_fit(fit_ours, case, data, beta)
    with_cupy, cupy_error = measure_fit(fit_ours, case, to_device(case.matrix, "cupy"), beta)
    shortest, is_reached = time_to_reach(goal, fit_ours, case, data, beta, (2, 4, 8, 16, 32, 200))
    model = NMF(case.rank, beta_loss=beta).fit(data)
    transformed = compute_error(
        case.matrix, *map(to_host, (model.transform(data), model.components_)), beta
    )
    return (
        case.title,
        *(1000 * seconds for seconds in (slow, fast, with_cupy)),
        *(f"{value / goal - 1:+.1%}" for value in (error, cupy_error, transformed)),
        f"{slow / shortest:.1f}×" if is_reached else "not reached",
    )


def compare_on_gpu(data):
    header = ["Matrix", "torchnmf, ms", "PyTorch, ms", "CuPy, ms", "Our error", "With CuPy"]
    header += ["Of transform", "Faster to its error"]
    for title, beta in (("Least squares", 2), ("Kullback-Leibler", 1)):
        print_table(
            f"{title} on a GPU",
            header,
            (compare_case(case, beta) for case in list_cases(data, CASES)),
        )


SUITES = [compare_on_gpu]
