import doctest
import importlib
import pkgutil
import subprocess
import sys

import pytest

import skdominance

MODULES = [skdominance] + [
    importlib.import_module(f"skdominance.{module_info.name}")
    for module_info in pkgutil.iter_modules(skdominance.__path__)
    if not module_info.name.startswith("_")
]


@pytest.mark.parametrize("module", MODULES, ids=lambda module: module.__name__)
def test_every_public_name_has_an_example(module):
    assert module.__all__
    names_without_example = []
    for name in module.__all__:
        _, _, section = (getattr(module, name).__doc__ or "").partition("Examples\n")
        if not doctest.DocTestParser().get_examples(section):
            names_without_example.append(name)
    assert names_without_example == []


def test_the_package_exposes_its_names_and_subpackages():
    names = {module.__name__.partition(".")[2] for module in MODULES[1:]}
    assert set(dir(skdominance)) == {*names, *skdominance.__all__, "__version__"}
    assert skdominance.__getattr__("svm") is sys.modules["skdominance.svm"]
    assert not hasattr(skdominance, "GridSearchCV")


def test_import_does_not_load_heavy_or_optional_packages():
    def list_loaded_modules(statement):
        code = f"import sys; {statement}; print(*sys.modules)"
        return set(
            subprocess.check_output([sys.executable, "-c", code], text=True).split()
        )

    added = list_loaded_modules("from skdominance import *") - list_loaded_modules(
        "import sklearn.model_selection"
    )
    assert "skdominance" in added
    assert not added & {"dask", "imblearn", "matplotlib", "numba", "optuna", "pandas"}
