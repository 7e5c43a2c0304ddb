"""Imports run one way, and Keras is imported only by what needs it."""

import ast
import graphlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

import pond_keras

pytestmark = pytest.mark.one_backend

PACKAGE = Path(pond_keras.__file__).parent
KERAS_FREE_PACKAGES = [
    "utils",
    "data",
    "datasets",
    "adaptation",
    "timeline",
    "inference",
    "saving",
    "export_metadata",
    "runtime",
]
KERAS_MODULES_IN_SAVING = {"saving.configs", "saving.migrations.v1_to_v2_weights"}
FRAMEWORKS = {"keras", "jax", "tensorflow", "torch"}
SAVED = Path(__file__).parent / "fixtures" / "format_1" / "SourceOnly.keras"


MODULE_PATHS = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def find_imports(source):
    """Returns every imported name, including those in functions and under `TYPE_CHECKING`.

    A package that calls `lazy_names` declares those names under `TYPE_CHECKING`. They are exempt.
    """
    names, statements = set(), ast.parse(source).body
    if "= lazy_names(" in source:
        statements = [each for each in statements if not isinstance(each, ast.If)]
    for node in (node for statement in statements for node in ast.walk(statement)):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Relative imports are not resolved."
            names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return names


def create_module_graph():
    """Maps each module to the modules that it imports: the package's own, and frameworks."""
    graph = {}
    for module, path in MODULE_PATHS.items():
        graph[module] = set()
        for name in find_imports(path.read_text(encoding="utf-8")):
            candidates = [name, name.rpartition(".")[0], name.partition(".")[0]]
            graph[module].update([c for c in candidates if c in {*MODULE_PATHS, *FRAMEWORKS}][:1])
    return graph


def find_cycle(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def run_python(script, **environment):
    command, environment = [sys.executable, "-c", script], os.environ | environment
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def find_loaded_packages(script):
    listing = "import sys; print(); print(*{name.partition('.')[0] for name in sys.modules})"
    return set(run_python(f"{script}\n{listing}").splitlines()[-1].split())


@pytest.mark.parametrize("block", ["if TYPE_CHECKING:", "def function():"])
def test_find_imports_includes_deferred_imports(block):
    assert find_imports(f"{block}\n    from a import b") == {"a.b"}


def test_module_graph_has_no_cycle():
    assert find_cycle(create_module_graph()) is None


def test_package_graph_has_no_cycle():
    graph = {}
    for module, imported in create_module_graph().items():
        package, *dependencies = (".".join(name.split(".")[:2]) for name in [module, *imported])
        graph.setdefault(package, set()).update(set(dependencies) - {package})
    assert find_cycle(graph) is None


def test_keras_free_modules_import_no_framework_or_keras_module():
    graph = create_module_graph()
    keras_free = {
        module
        for module in graph
        if (name := module.removeprefix("pond_keras.")).partition(".")[0] in KERAS_FREE_PACKAGES
        and name not in KERAS_MODULES_IN_SAVING
    }
    assert not {
        module: graph[module] - keras_free for module in keras_free if graph[module] - keras_free
    }


def test_importing_keras_free_packages_loads_no_framework():
    names = [*KERAS_FREE_PACKAGES, "saving.migrations", "evaluation", "workflow"]
    assert (
        not find_loaded_packages("import " + ", ".join(f"pond_keras.{name}" for name in names))
        & FRAMEWORKS
    )


def test_help_command_imports_no_numerical_library():
    script = "from pond_keras.cli.main import app; app(['--help'], standalone_mode=False)"
    assert not find_loaded_packages(script) & {
        *FRAMEWORKS,
        "numpy",
        "pandas",
        "scipy",
        "onnxruntime",
    }


def test_inspect_loads_no_framework(tmp_path):
    (log := tmp_path / "a.csv").write_text(
        "time,x\n" + "".join(f"{i / 50},{i % 3}\n" for i in range(9))
    )
    script = f"""
from pond_keras.cli.main import app
assert not app(["inspect", {str(log)!r}], standalone_mode=False)
"""
    assert not find_loaded_packages(script) & FRAMEWORKS


@pytest.mark.parametrize(
    "imported",
    ["import pond_keras, keras", "import keras, pond_keras", "import pond_keras.layers, keras"],
)
def test_keras_load_model_works_after_bare_import_in_any_order(imported):
    script = f"""
import sys
{imported}
print(type(keras.saving.load_model({str(SAVED)!r})).__name__)
print([each for each in sys.meta_path if "pond_keras.utils" in repr(each)])
"""
    assert run_python(script).split() == ["SourceOnly", "[]"]


@pytest.mark.parametrize("name", ["pond_keras", "pond_keras.evaluation", "pond_keras.workflow"])
def test_lazy_names_resolve_and_are_declared_for_type_checkers(name):
    package = __import__(name, fromlist=["_"])
    found = {each: getattr(package, each) for each in package.__all__}
    assert set(found) <= set(dir(package)) and not hasattr(package, "no_such_name")
    source = Path(package.__file__).read_text()
    assert not [k for k, v in found.items() if callable(v) and f"{k} as {k}" not in source]
