"""A stored model's state: the values of its variables, what fills its tables, and its assets."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from tfops.errors import ModelError
from tfops.graphs import editing, graph_defs, inlining, tensor_names
from tfops.graphs.graph_defs import Nodes
from tfops.ir import ConstantIr, constants
from tfops.models.data import Setup
from tfops.models.reading import checkpoints, formats, locating, tables
from tfops.models.reading.cutting import nodes_named
from tfops.models.reading.files import Stored
from tfops.models.reading.serving import Serving
from tfops.models.resources import Resource, resource_of, resources_in
from tfops.runtime.registry import describe
from tfops.schema.protos import AssetFileDef
from tfops.schema.traits import Trait


class State(NamedTuple):
    weights: dict[str, ConstantIr]
    untrained: frozenset[str]
    setup: Setup | None
    files: dict[str, bytes]
    links: tuple[tuple[Path, Path], ...]  # the assets that lie outside the model


def state(stored: Stored, serving: Serving) -> State:
    whole, library = serving.whole, serving.library
    assets = assets_of(stored)
    files, links = _files(stored, assets.values())
    fetches = initialisers(stored) or _table_fillers(stored, serving)
    nodes = inlining.inline(editing.needed(whole, nodes_named([*fetches, *assets], whole)), library)

    nodes = {
        name: node._replace(proto=constants.with_weight(node.proto)) for name, node in nodes.items()
    }
    used = {node.name: node for node in serving.graph_def.node}
    used = {name: node.proto for name, node in nodes.items()} | used
    resources = {name: resource_of(name, proto) for name, proto in used.items()}
    restorer = [stored.about.saver_def.restore_op_name] * stored.about.HasField("saver_def")
    restorers = inlining.inline(editing.needed(whole, nodes_named(restorer, whole)), library)
    tables.require_named(serving.graph_def.node, nodes | restorers)
    restoring = checkpoints.analyse(restorers, set(resources.values()))
    entries = {n: restoring.variables[r] for n, r in resources.items() if r in restoring.variables}
    prefix = stored.checkpoint if entries or restoring.entries else ""
    weights = checkpoints.read(prefix, entries)
    others = checkpoints.with_constants(restoring, checkpoints.read(prefix, restoring.entries))
    nodes = tables.with_hidden_ranks(_after(nodes, others, restoring.fetches) | others)
    if assigned := _constant_assignments(nodes, assets):
        for node, (resource, value) in assigned.items():
            if names := [name for name in weights if resources[name] == resource]:
                weights.update(dict.fromkeys(names, value))
                nodes[node] = graph_defs.new_node("NoOp", [])
        nodes = editing.needed(nodes, nodes_named([*fetches, *restoring.fetches, *assets], nodes))

    setup = None
    if assets or not all(describe(node.proto.op).has(Trait.INERT) for node in nodes.values()):
        target = editing.free_name("setup", nodes)
        nodes[target] = graph_defs.new_node("NoOp", [], [*fetches, *restoring.fetches])
        setup = Setup(editing.assembled(nodes, library, stored.graph_def), target, assets)
        constants.put_weights_back(setup.graph_def)
        editing.name_functions_by_content(setup.graph_def)  # the graph's may be edited
    untrained = checkpoints.untrained(stored.about, prefix, entries)
    return State(weights, untrained, setup, files, links)


def initialisers(stored: Stored) -> list[str]:
    """Names the nodes that TensorFlow's loaders run after they restore the variables."""
    about = stored.about
    if own := about.signature_def.get("__saved_model_init_op"):
        return [tensor_names.node_of(info.name) for info in own.outputs.values()]
    # Without the first two, `tf.saved_model.load` falls back on the third.
    for key in ("saved_model_main_op", "legacy_init_op", "table_initializer")[
        : 2 + stored.is_saved_model
    ]:
        if key in about.collection_def:
            return [tensor_names.node_of(n) for n in about.collection_def[key].node_list.value]
    return []


def _table_fillers(stored: Stored, serving: Serving) -> list[str]:
    """A bare graph names no initialisers, but may have tables."""
    whole, used = serving.whole, set(resources_in(serving.graph_def.node).values())
    served = {node.name for node in serving.graph_def.node} - set(serving.targets)

    def fills_a_table(name: str) -> bool:
        node = whole[name]
        if not describe(node.proto.op).has(Trait.FILLS_TABLE) or node.inputs[0][0] not in used:
            return False
        ops = (describe(each.proto.op) for each in editing.needed(whole, [name]).values())
        return not any(op.has(Trait.RESTORES, Trait.PLACEHOLDER) for op in ops)

    is_ours = (name for name in whole if name not in served or serving.targets)
    return [] if stored.is_saved_model else list(filter(fills_a_table, is_ours))


def _constant_assignments(
    nodes: Nodes, assets: Iterable[str]
) -> dict[str, tuple[Resource | None, ConstantIr]]:
    """Finds the nodes that only give a variable a constant, which then is its real value.

    An init op may run the variables' initialisers, after the checkpoint has been restored.
    """
    fed = {tensor_names.node_of(name) for name in assets}
    readers = Counter(source for node in nodes.values() for source, _ in node.inputs)
    found = {}
    for name, node in nodes.items():
        if describe(node.proto.op).has(Trait.ASSIGNS) and not (node.controls or readers[name]):
            variable, source = (edge[0] for edge in node.inputs)
            is_constant = describe(nodes[source].proto.op).has(Trait.CONSTANT) and source not in fed
            if is_constant and readers[variable] == 1 and not nodes[source].controls:
                value = ConstantIr.of(nodes[source].proto.attr["value"].tensor)
                found[name] = resource_of(variable, nodes[variable].proto), value
    return found


def _after(nodes: Nodes, earlier: Nodes, fetches: list[str]) -> Nodes:
    """What uses a resource gets a control dependency on the `fetches` that restore it."""
    restorers: dict[str, list[str]] = {}
    for end in fetches:
        for source, _ in earlier[end].inputs:
            if resource_of(source, earlier[source].proto):
                restorers.setdefault(source, []).append(end)
    return {
        name: node._replace(
            controls=node.controls + [e for s, _ in node.inputs for e in restorers.get(s, ())]
        )
        for name, node in nodes.items()
    }


def assets_of(stored: Stored) -> Mapping[str, str]:
    """Returns the name of the asset whose path each tensor is fed."""
    about = stored.about
    listed = about.collection_def.get("saved_model_assets")
    old = (
        AssetFileDef.FromString(item.value) for item in (listed.any_list.value if listed else ())
    )
    found = (about.asset_file_def or old) if stored.is_saved_model else ()
    return {asset.tensor_info.name: Path(asset.filename).as_posix() for asset in found}


def _files(
    stored: Stored, assets: Iterable[str]
) -> tuple[dict[str, bytes], tuple[tuple[Path, Path], ...]]:
    """They are read now, so that the model outlives its folder. Also returns the needed links."""
    if not stored.is_saved_model:
        return {}, ()
    folder, needed = stored.path.parent, []
    for name in assets:  # one may be in a linked folder, which the search does not enter
        needed.append(path := folder / "assets" / name)
        if Path(name).is_absolute() or ".." in Path(name).parts or not path.is_file():
            raise ModelError(f"its asset {name!r} is missing from {folder / 'assets'}")
    paths = dict.fromkeys([*locating.asset_files(folder), *needed])
    # In a cache, the graph's file is a link too, and all of them lead to one place.
    homes = folder.resolve(), stored.path.resolve().parent
    links = [p for p in paths if not any(map(p.resolve().is_relative_to, homes))]
    for path in (link for link in links if link not in needed):
        del paths[path]
        warnings.warn(
            f"{path} is a link to {path.resolve()}, outside the model, and is left out",
            stacklevel=2,
        )
    try:
        for path in paths:
            formats.refuse_pointer(path)
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    except OSError as error:
        raise ModelError(f"cannot read {error.filename}: {error.strerror}") from None
    return files, tuple((path, path.resolve()) for path in links if path in needed)
