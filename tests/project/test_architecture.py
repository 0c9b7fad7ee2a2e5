"""Holds the tree to the rules of docs/architecture.md."""

import ast
import graphlib
import re

import tfops
from tests.support import ROOT
from tfops.cli import printing
from tfops.schema.traits import _STOCK_OPS, Trait

# A module may import from its own package, and from the rows above its own.
LAYERS = [
    ["errors", "autograph", "dtypes", "version"],
    ["schema"],
    ["types", "progress"],
    ["judge", "runtime"],
    ["ops", "graphs", "user_ops"],
    ["shapes"],
    ["sessions"],
    ["extensions", "ir"],
    ["layers", "models", "verify"],
    ["execution"],
    ["calling", "tflite"],
    ["comparison"],
    ["tools", "testing"],
    ["model"],
    ["__init__"],
    ["cli"],
    ["__main__"],
]
MODEL_LAYER = (
    "graphs",
    "ir",
    "models",
    "execution",
    "calling",
    "tflite",
    "comparison",
    "tools",
    "model.py",
)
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
    kinds += (Trait.PRODUCT, Trait.KEEPS_RANGE, Trait.NEEDS_FLOAT32, Trait.CHOOSES)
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


def test_the_modules_of_the_model_layer_import_each_other_in_one_direction():
    modules = {
        ".".join(path.with_suffix("").parts).removesuffix(".__init__"): path
        for path in HANDWRITTEN
        if path.parts[1] in (*MODEL_LAYER, "cli")
    }
    needs = {module: set() for module in modules}
    for module, path in modules.items():
        for name in (name for source, name in IMPORTS if source == path):
            needs[module].update(
                [each for each in (name, name.rpartition(".")[0]) if each in modules][:1]
            )
    assert len(list(graphlib.TopologicalSorter(needs).static_order())) == len(modules)


def test_no_module_hides_a_cycle_by_importing_late_or_by_changing_another():
    def is_late_import(node):
        inner = ast.walk(node) if isinstance(node, ast.FunctionDef) else ()
        return any(isinstance(x, ast.ImportFrom) and x.module.startswith("tfops") for x in inner)

    def changes_a_class(node):
        statements = node.body if isinstance(node, ast.Module) else ()
        targets = (t for each in statements if isinstance(each, ast.Assign) for t in each.targets)
        return any(isinstance(t, ast.Attribute) and t.attr != "__doc__" for t in targets)

    found = files_with(is_late_import) | files_with(changes_a_class)
    assert {path for path in found if path.split("/")[1] in (*MODEL_LAYER, "cli")} == set()


def test_commands_use_only_public_names():
    own = [(path, name) for path, name in IMPORTS if path.parts[1] == "cli" and "tfops" in name]
    assert [name for _, name in own if name != "tfops" and not name.startswith("tfops.cli.")] == []
    attributes = [
        node
        for path, tree in HANDWRITTEN.items()
        if path.parts[1] == "cli"
        for node in ast.walk(tree)
        if isinstance(node, ast.Attribute)
    ]
    assert [node.attr for node in attributes if re.fullmatch("_[a-z].*", node.attr)] == []
    used = {node.attr for node in attributes if ast.unparse(node.value) == "tfops"}
    assert {"compare", "optimize", "inspect"} < used <= {*tfops.__all__, "__version__"}


def messages(node):
    """The strings in a statement, but for docstrings."""
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.value
    for child in () if is_docstring else ast.iter_child_nodes(node):
        yield from messages(child)


def test_the_library_names_arguments_and_the_commands_know_their_flags():
    library = {
        p: [*messages(tree)]
        for p, tree in HANDWRITTEN.items()
        if p.parts[0] == "tfops" and p.parts[1] != "cli"
    }
    flagged = {
        p.as_posix()
        for p, texts in library.items()
        if re.search(r"(?<!\w)--[a-z]", " ".join(texts))
    }
    assert flagged == {"tfops/user_ops.py"}  # it calls the generator's command
    named = {
        name
        for path, texts in library.items()
        if path.parts[1] in MODEL_LAYER[2:]
        and "source" not in path.parts  # which writes docstrings
        for name in re.findall(r"`([\w.]+)(?:=[^`]*)?`", "\n".join(texts))
    }
    assert {"feeds", "ranges"} < named
    assert [name for name in named if printing.with_flags(f"`{name}`")[0] == "`"] == []


def test_one_module_knows_how_a_tensor_is_named():
    def spells_a_name(node):
        return isinstance(node, ast.Module) and any(
            re.fullmatch(r"(\{\})?:(0|\{\})", x) for x in messages(node)
        )

    found = {
        path for path in files_with(spells_a_name) if path.split("/")[1] in (*MODEL_LAYER, "cli")
    }
    assert found == {
        "tfops/graphs/tensor_names.py",
        "tfops/graphs/devices.py",
    }  # the second, "CPU:0"


def test_passes_import_only_what_a_user_could():
    public = {"tfops", "tfops.errors", "tfops.ir", "tfops.types"}
    used = {
        name.rpartition(".")[0]
        for path, name in IMPORTS
        if path.parts[1:3] == ("ir", "passes") and name.startswith("tfops.")
    }
    assert {name for name in used if not name.startswith("tfops.ir.passes")} <= public
