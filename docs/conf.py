"""Sphinx configuration."""

import os
import sys
from pathlib import Path

from sphinx_gallery.sorting import ExplicitOrder

import skdominance

project = "skdominance"
author = "The skdominance developers"
copyright = author
release = skdominance.__version__

sys.path.insert(0, str(Path(__file__).parent / "_extensions"))
extensions = [
    "api_reference",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx.ext.intersphinx",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "benchmarks/tables"]
templates_path = ["_templates"]
default_role = "literal"
smartquotes = False  # they would curl the quotes of default="scale"
toc_object_entries_show_parents = "hide"

html_theme = "pydata_sphinx_theme"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_title = project
html_show_sourcelink = False
html_theme_options = {
    "header_links_before_dropdown": 6,
    # The benchmarks' tables need the whole width.
    "secondary_sidebar_items": {"**": ["page-toc"]}
    | {
        f"benchmarks/{page.stem}": []
        for page in Path(__file__).parent.glob("benchmarks/*.rst")
        if page.stem != "index"
    },
}

autodoc_typehints = "none"
numpydoc_show_class_members = False

# By job: choosing a model, learning dominance, then the rest.
examples = ["front", "regression", "imbalanced", "own_pipeline", "nested_cv"]
examples += ["dominance_study", "screening_nsga2"]
gallery_order = ExplicitOrder([*(f"plot_{name}.py" for name in examples), "*"])
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "auto_examples",
    "ignore_pattern": r"quickstart\.py",
    "backreferences_dir": "generated/backreferences",
    "doc_module": ("skdominance",),
    "download_all_examples": False,
    "remove_config_comments": True,
    "within_subsection_order": gallery_order,
    "write_computation_times": False,
}

# Links to other manuals need the network, so they are made only on request.
if os.environ.get("SKDOMINANCE_INTERSPHINX"):
    intersphinx_mapping = {
        "matplotlib": ("https://matplotlib.org/stable", None),
        "numpy": ("https://numpy.org/doc/stable", None),
        "optuna": ("https://optuna.readthedocs.io/en/stable", None),
        "python": ("https://docs.python.org/3", None),
        "scipy": ("https://docs.scipy.org/doc/scipy", None),
        "sklearn": ("https://scikit-learn.org/stable", None),
    }
