"""The rules of `docs/architecture.md`. Each is also shown a module that breaks it."""

import ast
import dataclasses
import graphlib
import inspect
import pydoc
import re
from pathlib import Path

import pytest

import msjax
from msjax._summaries import Result

ROOT = Path(msjax.__file__).parent
SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text()
    for path in ROOT.rglob("*.py")
}
LATER = "_flow", "_topology", "_statistics"
LAYERS = "_extras", "_arrays", "_inputs", "_summaries", "_sums", "_fields", *LATER
KINDS = "Density|KernelRegression|Function|Smoother|Combination|WeightedTerms"
SCREEN = 40


def imports(name, source):
    """The package's modules that one imports, also within its functions."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = name.split(".")[: -node.level] + (node.module.split(".") if node.module else [])
            for parts in (base, *([*base, alias.name] for alias in node.names)):
                if ".".join(parts) in SOURCES:
                    yield ".".join(parts)


def layer(name):
    folder = name.split(".")[0]
    return LAYERS.index(folder) if folder in LAYERS else len(LAYERS)


def later_layers(name, source):
    return [other for other in imports(name, source) if layer(other) > layer(name)]


def sums_behind_the_field(name, source):
    sums = [other for other in imports(name, source) if other.startswith("_sums")]
    return name.startswith(("_flow", "_topology")) and sums


def programs_in_statistics(name, source):
    programs = re.findall(r"jax\.jit|map_rows|log_kernel|squared_distances", source)
    return name.startswith("_statistics") and programs


def questions_of_kind(name, source):
    asks = rf"\.decays|(?:field|density|pilot|\bf)\.sign\b|(?:isinstance|cast)\(.*\b(?:{KINDS})\b"
    return name.startswith(LATER) and re.findall(asks, source)


def long_functions(name, source):
    """Those whose code after the docstring does not fit a screen."""
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    tops = [f.body[0].end_lineno if ast.get_docstring(f) else f.lineno for f in functions]
    return [f.name for f, top in zip(functions, tops, strict=True) if f.end_lineno - top > SCREEN]


def constants_with_no_reason(name, source):
    """A comment stands on a number's line, or above the run of lines that it is in."""
    lines = ["", *source.splitlines()]
    return [
        lines[node.lineno]
        for node in ast.parse(source).body
        if isinstance(node, ast.Assign)
        and re.match(r"[A-Z_, ]+ = [-({]*\d", lines[node.lineno])
        and "#" not in lines[node.lineno]
        and not any(line.startswith("#") for line in lines[node.lineno - 2 : node.lineno])
    ]


@pytest.mark.parametrize(
    ("rule", "name", "broken"),
    [
        (later_layers, "_flow.a", "def f():\n    from .._topology import basins"),
        (sums_behind_the_field, "_topology.a", "from .._sums.tiles import Tiles"),
        (programs_in_statistics, "_statistics.a", "f = jax.jit(g)"),
        (questions_of_kind, "_flow.a", "isinstance(land.field, Density)"),
        (long_functions, "a", "def f():\n" + "    g()\n" * (SCREEN + 1)),
        (constants_with_no_reason, "a", "\nSTEPS = 7"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_no_module_has(rule, name, broken):
    assert rule(name, broken)
    assert not {name: found for name, source in SOURCES.items() if (found := rule(name, source))}


def test_imports_have_no_cycle():
    graph = {name: set(imports(name, source)) for name, source in SOURCES.items()}
    graphlib.TopologicalSorter(graph).prepare()
    graph["_fields.abstract"].add("_fields.density")
    with pytest.raises(graphlib.CycleError):
        graphlib.TopologicalSorter(graph).prepare()


PUBLIC = [getattr(msjax, name) for name in msjax.__all__]
PUBLIC += [getattr(m, name) for m in (msjax.plot, msjax.estimators) for name in m.__all__]
PUBLIC += [msjax.datasets.paper_mixture, msjax.datasets.bent_mixture]
RESULTS = [kind for kind in PUBLIC if inspect.isclass(kind) and issubclass(kind, Result)]
FIELD_METHODS = "__call__", "gradient", "hessian", "log_density", "sample"
FUNCTIONS = {value for value in PUBLIC if inspect.isfunction(value)}
FUNCTIONS |= {f for kind in RESULTS for _, f in inspect.getmembers(kind, inspect.isfunction)}
FUNCTIONS |= {getattr(msjax.Density, name) for name in FIELD_METHODS}
for estimator in (msjax.estimators.ModeClustering, msjax.estimators.MorseSmaleRegressor):
    FUNCTIONS |= {estimator.fit, estimator.predict}


def test_every_public_function_is_documented_and_typed():
    for function in FUNCTIONS:
        text, signature = inspect.getdoc(function), inspect.signature(function)
        wanted = ["Args", "Returns", "Raises", "Example", *set(signature.parameters) - {"self"}]
        assert not [name for name in wanted if f"{name}:" not in text], function
        assert "Any" not in str(signature) and "->" in str(signature), function


@pytest.mark.parametrize("kind", RESULTS)
def test_help_on_a_result_names_its_attributes_and_nothing_private(kind):
    text = pydoc.plain(pydoc.render_doc(kind))
    assert not re.findall(r"(?m)^ \|\s+_\w+", text)
    for field in dataclasses.fields(kind):
        assert "Any" not in str(field.type)
        assert (field.name in text.split("Method resolution")[0]) != field.name.startswith("_")
