"""Gives the random nodes of two graphs the same seeds."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from tfops.graphs import kernels
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef, NodeDef

_SEED = 20_170_215


def samples(op_type: str) -> bool:
    signature = describe(op_type).signature or describe(op_type).installed
    return bool(signature and {"seed", "seed2"} <= signature.attrs.keys())


def random_nodes(graph_def: GraphDef) -> list[NodeDef]:
    return [node for _, node in kernels.all_nodes(graph_def) if samples(node.op)]


def seeds_of(node: NodeDef) -> tuple[int, int] | None:
    seed, second = (node.attr[key].i if key in node.attr else 0 for key in ("seed", "seed2"))
    return (seed, second) if seed or second else None


def share_seeds(first: GraphDef, second: GraphDef) -> None:
    """Changes both. Nodes are paired by name, and those that remain by op and order.

    No two nodes of one graph get the same seeds, and a node that has seeds keeps them.
    """
    own, others = random_nodes(first), random_nodes(second)
    pairs: list[list[NodeDef]] = []
    keys: list[Callable[[NodeDef], object]] = [lambda n: (n.op, n.name), lambda n: n.op]
    for key in keys:
        waiting = defaultdict(list)
        for node in reversed(others):
            waiting[key(node)].append(node)
        pairs += [[node, waiting[key(node)].pop()] for node in own if waiting[key(node)]]
        paired = {id(node) for pair in pairs for node in pair}
        own, others = ([n for n in nodes if id(n) not in paired] for nodes in (own, others))
    for index, group in enumerate([*pairs, *([node] for node in (*own, *others))]):
        _seed(group, next(filter(None, map(seeds_of, group)), (_SEED, index + 1)))


def copy_seeds(source: GraphDef, target: GraphDef) -> bool:
    """Copies them between nodes of one name, outside functions. Returns whether none is left."""
    known = {node.name: seeds_of(node) for node in source.node if samples(node.op)}
    for node in target.node:
        if seeds := known.get(node.name):
            _seed([node], seeds)
    return all(map(seeds_of, random_nodes(target)))


def _seed(nodes: Iterable[NodeDef], seeds: tuple[int, int]) -> None:
    for node in nodes:
        node.attr["_XlaCompile"].b = False  # XLA has a generator of its own
        if not seeds_of(node):
            node.attr["seed"].i, node.attr["seed2"].i = seeds
            if (signature := describe(node.op).installed) and "deterministic" in signature.attrs:
                node.attr["deterministic"].b = True
