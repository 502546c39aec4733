"""YDF's two containers: the bytes of `model.serialize()`, and the folder of `model.save`.

Both hold the same protobuf messages. A folder is turned into the bytes, so that YDF itself opens no file.
"""

import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import Any

from ...utils.model_file import MAX_MODEL_BYTES, ModelFile
from ..unknown import lookup_or_raise, unknown_error

#: A *blob sequence* starts with "BS", its version and its compression. Each record follows its length.
_START, _LENGTH = struct.Struct("<2sHB3x"), struct.Struct("<I")
_GZIP = 1
_SERIALIZED = re.compile(rb"BS.{6}\x03\0\0\0YDF", re.DOTALL)
_DATA_SPEC = "data_spec.pb"
#: By the name of a kind of model: that of its protobuf module, its extension and its header's file.
_KINDS = {name.upper(): name for name in ("gradient_boosted_trees", "random_forest", "isolation_forest")}


def messages(path: str) -> Any:
    """A module of YDF's protobuf classes, such as "dataset.data_spec"."""
    import_module("ydf")  # the package to install
    return import_module(f"yggdrasil_decision_forests.{path}_pb2")


@dataclass(frozen=True, eq=False)
class StoredModel:
    #: A `SerializedModel`, which holds both headers.
    message: Any
    data_spec: Any
    #: A blob sequence without compression.
    node_records: bytes

    @property
    def header(self) -> Any:
        """What every kind of model has: the task, the features and the label."""
        return self.message.abstract_model

    @property
    def forest_header(self) -> Any:
        return _forest_header(self.message)

    def nodes(self) -> Iterator[Any]:
        """Tree by tree, in pre-order. The child for a false condition comes first."""
        return map(messages("model.decision_tree.decision_tree").Node.FromString, _records(self.node_records))

    def to_bytes(self) -> bytes:
        return _sequence(
            [b"YDF", self.message.SerializeToString(), self.data_spec.SerializeToString(), self.node_records]
        )


def kind_of(name: str) -> str:
    return lookup_or_raise(name, _KINDS, "kind of model", "ydf")


def from_bytes(serialized: bytes) -> StoredModel:
    for kind in _KINDS.values():
        messages(f"model.{kind}.{kind}")  # registers its extension
    _, message, data_spec, nodes = _records(_uncompressed(serialized))
    parsed = messages("model.abstract_model").SerializedModel.FromString(message)
    return StoredModel(parsed, _parse_data_spec(data_spec), _uncompressed(nodes))


def is_model(file: ModelFile) -> bool:
    return bool(_SERIALIZED.match(file.head) or _prefixes(file))


def from_file(file: ModelFile) -> StoredModel:
    if not (prefixes := _prefixes(file)):
        return from_bytes(file.read())
    if len(prefixes) > 1:
        raise ValueError(f"it holds {len(prefixes)} models, and not one")
    (prefix,), message = prefixes, messages("model.abstract_model").SerializedModel()
    message.abstract_model.ParseFromString(file.read(f"{prefix}header.pb"))
    header = _forest_header(message)
    header.ParseFromString(file.read(f"{prefix}{kind_of(message.abstract_model.name)}_header.pb"))
    if header.node_format not in ("BLOB_SEQUENCE", "BLOB_SEQUENCE_GZIP"):
        raise unknown_error(f"the node format {header.node_format!r}", "ydf", "Load the model with YDF and give that")
    nodes, count = bytearray(_sequence([])), header.num_node_shards
    for i in range(count):
        shard = file.read(f"{prefix}nodes-{i:05}-of-{count:05}")
        nodes += _uncompressed(shard, MAX_MODEL_BYTES - len(nodes))[_START.size :]
    return StoredModel(message, _parse_data_spec(file.read(prefix + _DATA_SPEC)), bytes(nodes))


def _prefixes(file: ModelFile) -> list[str]:
    """Several models can share a folder, each with its own prefix."""
    found = [name.removesuffix(_DATA_SPEC) for name in file.names if name.endswith(_DATA_SPEC)]
    return [prefix for prefix in found if f"{prefix}header.pb" in file.names]


def _forest_header(message: Any) -> Any:
    kind = kind_of(message.abstract_model.name)
    return message.Extensions[getattr(messages(f"model.{kind}.{kind}"), f"{kind}_serialized_model")].header


def _parse_data_spec(serialized: bytes) -> Any:
    return messages("dataset.data_spec").DataSpecification.FromString(serialized)


def _sequence(records: Iterable[bytes]) -> bytes:
    return _START.pack(b"BS", 1, 0) + b"".join(_LENGTH.pack(len(each)) + each for each in records)


def _uncompressed(sequence: bytes, limit: int = MAX_MODEL_BYTES) -> bytes:
    magic, version, compression = _START.unpack_from(sequence)
    if magic != b"BS" or version > 1 or (version and compression > _GZIP):
        raise ValueError("its records have an unknown format")
    body, is_whole = sequence[_START.size :], True
    if version and compression:
        stream = zlib.decompressobj(wbits=zlib.MAX_WBITS | 16)
        body, is_whole = stream.decompress(body, max(limit, 1)), stream.eof
    if not is_whole or len(body) > limit:
        raise ValueError(f"its records are truncated, or unpack to more than {MAX_MODEL_BYTES // 2**30} GB")
    return _sequence([]) + body


def _records(sequence: bytes) -> Iterator[bytes]:
    end = _START.size
    while end < len(sequence):
        start = end + _LENGTH.size
        if start > len(sequence) or (end := start + _LENGTH.unpack_from(sequence, end)[0]) > len(sequence):
            raise ValueError("its last record is truncated")
        yield sequence[start:end]
