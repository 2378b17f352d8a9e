"""scikit-learn's own tests of its NMF, run against ours. docs/nmf.md explains the exceptions."""

import inspect
import re
from importlib import import_module
from unittest.mock import patch

import pytest

from facespan import NMF

DIFFERENT = {
    "test_non_negative_factorization_consistency",
    "test_nmf_custom_init_dtype_error",
    "test_nmf_n_components_auto",
    "test_nmf_custom_init_shape_error",
    "test_nmf_minibatchnmf_equivalence",
}

pytestmark = pytest.mark.filterwarnings("ignore")

with patch("sklearn.decomposition.NMF", NMF):
    theirs = vars(import_module("sklearn.decomposition.tests.test_nmf"))

for name, test in theirs.items():
    is_about_nmf = name.startswith("test_") and re.search(r"\bNMF[(,\]]", inspect.getsource(test))
    if is_about_nmf and name not in DIFFERENT:
        globals()[name] = test
del test


def test_scikit_learn_tests_use_our_class():
    assert theirs["NMF"] is NMF and "test_nmf_sparse_input" in globals()
