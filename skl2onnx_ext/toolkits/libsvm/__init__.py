"""libsvm: its `svm_model`, and the text files that it saves. Those are read without the library."""

from typing import Any

from ...registry.toolkit import Toolkit
from ...utils.model_file import ModelFile
from . import reader
from .converters import ENTRIES


class Libsvm(Toolkit):
    distributions = ("libsvm-official",)
    wrapped_classes = ("libsvm.svm_model",)
    wrap = staticmethod(reader.from_model)

    def recognizes_file(self, file: ModelFile) -> bool:
        return file.head.removeprefix(b"\xef\xbb\xbf").startswith(b"svm_type")

    def load_file(self, file: ModelFile) -> Any:
        return reader.from_text(file.read().decode("utf-8-sig"))


TOOLKIT = Libsvm("libsvm", "libsvm", ENTRIES)
