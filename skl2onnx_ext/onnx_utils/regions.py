"""The record of which nodes compute a method of text, so that the accelerator can replace them.

Each entry of the metadata's field has a digest of itself and of its nodes. So once another tool has changed or renamed
any of them, the entry is ignored.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import onnx

from ..errors import InputError
from . import metadata
from .protos import free_names, subgraphs

FIELD = "text_methods"
_DIGEST_BYTES = 8


@dataclass(frozen=True, eq=False)
class Region:
    """The nodes between a column of text and a result, both of shape `[rows, 1]`."""

    method: str
    input: str
    output: str
    parameters: Sequence[Any]
    #: By their outputs. Only a region that was read from a file has them.
    nodes: Mapping[str, onnx.NodeProto] = field(default_factory=dict)


def regions_to_json(graph: onnx.GraphProto, regions: Iterable[Region], new_names: Mapping[str, str]) -> list[list[Any]]:
    """Leaves out those that the graph does not hold."""
    makers = _makers(graph)
    renamed = (
        replace(r, input=new_names.get(r.input, r.input), output=new_names.get(r.output, r.output)) for r in regions
    )
    found = ((each, _parts(makers, each)) for each in renamed)
    return [[*_entry(each), _digest(each, parts)] for each, parts in found if parts]


def intact_regions(model: onnx.ModelProto) -> dict[str, Region]:
    """By their outputs."""
    makers, regions = _makers(model.graph), {}
    with suppress(InputError, TypeError, ValueError):  # the standard nodes need no record
        for *entry, digest in metadata.read(model).get(FIELD, ()):
            region = Region(*entry)
            if (parts := _parts(makers, region)) and _digest(region, parts) == digest:
                nodes = {name: each for name, each in parts.items() if isinstance(each, onnx.NodeProto)}
                regions[region.output] = replace(region, nodes=nodes)
    return regions


_Makers = dict[str, onnx.NodeProto | onnx.TensorProto]


def _makers(graph: onnx.GraphProto) -> _Makers:
    inputs = {each.name for each in graph.input}
    constants: _Makers = {each.name: each for each in graph.initializer if each.name not in inputs}
    return constants | {name: node for node in graph.node for name in node.output}


def _parts(makers: _Makers, region: Region) -> _Makers:
    """Empty unless the output depends on nothing but the input and constants."""
    parts, pending = _Makers(), [region.output]
    while pending:
        if (name := pending.pop()) in parts or name in ("", region.input):
            continue
        if name not in makers:
            return {}
        parts[name] = maker = makers[name]
        if isinstance(maker, onnx.NodeProto):
            pending += [*maker.input, *(each for graph in subgraphs(maker) for each in free_names(graph))]
    return parts


def _entry(region: Region) -> list[Any]:
    return [region.method, region.input, region.output, region.parameters]


def _digest(region: Region, parts: _Makers) -> str:
    digest = hashlib.blake2b(json.dumps(_entry(region)).encode(), digest_size=_DIGEST_BYTES)
    for each in parts.values():
        digest.update(each.SerializeToString())
    return digest.hexdigest()
