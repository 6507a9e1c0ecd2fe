"""Write ``api.rst`` from the ``__all__`` of each public module.

The other hooks fit scikit-learn's docstring conventions to this site.
"""

import importlib
import pkgutil
import re

from docutils.utils import get_source_line

import skdominance

# What scikit-learn gives every estimator; its own manual describes these.
BOILERPLATE = re.compile(
    r"get_metadata_routing|[gs]et_params|set_\w+_request|set_output"
)


def _section(module, modules):
    lines = [module.__name__, "-" * len(module.__name__), ""]
    lines += [f".. automodule:: {module.__name__}", ""]
    lines += [".. currentmodule:: skdominance", ""]
    lines += [".. autosummary::", "   :toctree: generated", "   :signatures: none", ""]
    for name in module.__all__:
        # A name that several modules export has its one page under the first.
        owner = next(other for other in modules if name in other.__all__)
        lines.append(f"   ~{owner.__name__}.{name}".replace("skdominance.", "", 1))
    return "\n".join(lines) + "\n"


def _write_page(app, config):
    modules = [skdominance] + [
        importlib.import_module(f"skdominance.{found.name}")
        for found in pkgutil.iter_modules(skdominance.__path__)
        if not found.name.startswith("_")
    ]
    for stale in app.srcdir.glob("generated/*.rst"):  # a name may have gone
        stale.unlink()
    title = ".. _api:\n\nAPI reference\n=============\n"
    page = "\n".join([title, *(_section(module, modules) for module in modules)])
    (app.srcdir / "api.rst").write_text(page, encoding="utf-8")


def _skip_boilerplate(app, what, name, obj, skip, options):
    return True if BOILERPLATE.fullmatch(name) else None


def _escape_shapes(app, what, name, obj, options, lines):
    """Keep a shape such as ``(n_features_in_,)`` from being read as a link."""
    for number, line in enumerate(lines):
        if "shape (" in line:
            lines[number] = re.sub(r"(?<=\w)_(?=[,)])", r"\\_", line)


def _unlink_sklearn_manual(app, env, node, text):
    """Show as text the links into scikit-learn's manual that need the network."""
    source, _ = get_source_line(node)
    inherited = "docstring of sklearn." in (source or "")
    return text if inherited or node["reftype"] == "term" else None


def setup(app):
    app.setup_extension("sphinx.ext.autodoc")
    app.connect("config-inited", _write_page)
    app.connect("autodoc-skip-member", _skip_boilerplate)
    app.connect("autodoc-process-docstring", _escape_shapes)
    app.connect("missing-reference", _unlink_sklearn_manual, priority=900)
    return {"parallel_read_safe": True}
