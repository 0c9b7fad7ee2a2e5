"""Holds the tree to the rules of docs/architecture.md."""

import ast
import graphlib
import re

from tests.support import ROOT
from tfops.schema.traits import _STOCK_OPS, Trait

# A module may import from its own package, and from the rows above its own.
LAYERS = [
    ["errors", "autograph", "dtypes"],
    ["schema"],
    ["types"],
    ["judge", "runtime"],
    ["ops", "graphs"],
    ["shapes"],
    ["sessions"],
    ["extensions", "ir"],
    ["layers", "models", "verify"],
    ["testing", "cli"],
    ["__init__", "__main__"],
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names}
SOURCES = {
    path.relative_to(ROOT): ast.parse(path.read_bytes())
    for folder in ("tfops", "codegen")
    for path in sorted((ROOT / folder).rglob("*.py"))
}
HANDWRITTEN = {path: tree for path, tree in SOURCES.items() if path.parts[:2] != ("tfops", "ops")}


def at_run_time(node):
    yield node
    only_for_checkers = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if only_for_checkers else ast.iter_child_nodes(node):
        yield from at_run_time(child)


IMPORTS = [
    (path, (f"{node.module}." if isinstance(node, ast.ImportFrom) else "") + alias.name)
    for path, tree in SOURCES.items()
    for node in at_run_time(tree)
    if isinstance(node, ast.Import | ast.ImportFrom)
    for alias in node.names
]


def files_with(is_found):
    return {p.as_posix() for p, tree in HANDWRITTEN.items() if any(map(is_found, ast.walk(tree)))}


def test_imports_point_downward():
    def layer(parts):  # the generated records are the top of the IR
        return "ir" if list(parts[1:3]) == ["ops", "ir"] else parts[1].removesuffix(".py")

    edges = [
        (path, layer(path.parts), layer(name.split(".")))
        for path, name in IMPORTS
        if path.parts[0] == "tfops" and name.startswith("tfops.")
    ]
    upward = {path.as_posix() for path, a, b in edges if a != b and HEIGHT[a] <= HEIGHT[b]}
    assert upward == {"tfops/runtime/registry.py"}


def test_the_generator_imports_only_the_schema():
    used = {
        name.split(".")[1] for p, name in IMPORTS if p.parts[0] == "codegen" and "tfops" in name
    }
    assert used == {"schema"}


def test_private_tensorflow_names_are_in_one_package():
    def is_private(node):
        names = [getattr(node, "module", None), getattr(node, "name", None)]
        return (
            (isinstance(node, ast.Name) and node.id == "private")
            or (isinstance(node, ast.Attribute) and node.attr == "__internal__")
            or any(str(name).startswith("tensorflow.python") for name in names)
        )

    assert {path.rpartition("/")[0] for path in files_with(is_private)} == {"tfops/runtime/tf"}
    protos = {p.as_posix() for p, name in IMPORTS if name.startswith("tensorflow.core")}
    assert {path for path in protos if "codegen/reading" not in path} == {"tfops/schema/protos.py"}


def test_only_insts_read_their_own_members():
    found = files_with(
        lambda node: (
            isinstance(node, ast.Attribute)
            and (
                node.attr == "_view"
                or (node.attr == "_signature" and ast.unparse(node.value) != "self")
            )
        )
    )
    # `build` only sets the view of an Inst that it makes.
    assert found == {"tfops/runtime/insts/inst.py", "tfops/runtime/calls/build.py"}


def test_no_layer_tests_for_an_op_that_has_a_trait():
    """Asking for the trait covers the op's variants too, such as HostConst and RefSwitch."""
    # The ops of these are no variants of one.
    kinds = (Trait.BROADCASTS, Trait.CLAMPS, Trait.READS_SHAPE, Trait.ELEMENTWISE, Trait.REDUCES)
    kinds += (Trait.PRODUCT, Trait.KEEPS_RANGE, Trait.NEEDS_FLOAT32)
    names = {name for t, listed in _STOCK_OPS.items() for name in listed.split() if t not in kinds}

    def names_an_op(node):
        parts = ast.walk(node) if isinstance(node, ast.Compare | ast.Set) else ()
        return any(isinstance(part, ast.Constant) and part.value in names for part in parts)

    assert files_with(names_an_op) == set()


def test_added_ops_are_named_only_in_their_extensions():
    def names_an_op(node):
        text = node.value if isinstance(node, ast.Constant) else None
        return isinstance(text, str) and re.fullmatch(r"[\w\s]*\bRisc[A-Z]\w*[\w\s]*", text)

    assert {path.rpartition("/")[0] for path in files_with(names_an_op)} == {
        "tfops/extensions/risc"
    }


def test_the_modules_of_the_ir_import_each_other_in_one_direction():
    modules = {".".join(p.with_suffix("").parts): p for p in HANDWRITTEN if p.parts[1] == "ir"}
    needs = {
        module: {
            each
            for source, name in IMPORTS
            for each in (name, name.rpartition(".")[0])
            if source == path and each in modules
        }
        for module, path in modules.items()
    }
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(modules)


def test_passes_import_only_what_a_user_could():
    public = {"tfops", "tfops.errors", "tfops.ir", "tfops.types"}
    used = {
        name.rpartition(".")[0]
        for path, name in IMPORTS
        if path.parts[1:3] == ("ir", "passes") and name.startswith("tfops.")
    }
    assert {name for name in used if not name.startswith("tfops.ir.passes")} <= public
