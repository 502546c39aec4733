"""Keras 3: networks on any back end, their scikit-learn wrappers, and TensorFlow's SavedModels."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ...frontend.named_inputs import columns_for
from ...registry.entry import Entry, Rounding
from ...registry.toolkit import PlainCall, Toolkit
from ...utils.class_names import isinstance_by_name
from . import archive, calls, wrappers
from .graph import emit_network
from .network import KerasNetwork, Network, SavedModelNetwork, keras


class Keras(Toolkit):
    other_packages = ("scikeras", "tensorflow")
    distributions = ("keras", "scikeras")
    wrapped_classes = ("keras.Model", "tensorflow.AutoTrackable")
    data_classes = ("tensorflow.constant", "tensorflow.convert_to_tensor_v2_with_dispatch", "keras.convert_to_tensor")
    standalone_classes = ("skl2onnx_ext.Network",)
    harmless_settings = ("verbose", "batch_size")
    recognizes_file = staticmethod(archive.recognizes)
    load_file = staticmethod(archive.load)

    def wrap(self, model: Any) -> Network:
        return KerasNetwork(model) if isinstance_by_name(model, "keras.Model") else SavedModelNetwork(model)

    def select_columns(self, model: Network, X: Any) -> Any:
        return columns_for(model.named_inputs, X)

    def plain_call(self, model: Any, method: str, settings: dict[str, Any]) -> PlainCall:
        is_network = isinstance_by_name(model, "keras.Model")
        return calls.plain_call(model, method, settings) if is_network else PlainCall(method)

    @contextmanager
    def silenced(self) -> Iterator[None]:
        """`predict` draws a progress bar. The setting belongs to this thread."""
        config = keras().config
        was_enabled = config.is_interactive_logging_enabled()
        config.disable_interactive_logging()
        try:
            yield
        finally:
            if was_enabled:
                config.enable_interactive_logging()


_WRAPPER = Entry(
    rounding=Rounding(loses_digits=lambda model: True, depends_on_batch=True), sub_estimators=lambda model: []
)
_NETWORK = replace(
    _WRAPPER,
    predict=emit_network,
    predicts_a_matrix=lambda context, model: True,
    needs_fit=False,
    validates_input=False,
)
_ENTRIES: dict[Any, Entry] = {
    **dict.fromkeys((KerasNetwork, SavedModelNetwork), replace(_NETWORK, takes_rows_of=Network.takes_rows_of)),
    "keras.Model": replace(_NETWORK, predict=lambda context, model, X: emit_network(context, KerasNetwork(model), X)),
    "keras.SKLearnRegressor": replace(
        _WRAPPER,
        predict=wrappers.emit_result,
        predicts_a_matrix=lambda context, model: model._target_encoder.ndim_ == 2,
    ),
    "keras.SKLearnClassifier": replace(_WRAPPER, predict=wrappers.emit_classifier),
    "keras.SKLearnTransformer": replace(_WRAPPER, transform=wrappers.emit_features),
    "scikeras.KerasRegressor": replace(
        _WRAPPER,
        predict=wrappers.emit_scikeras_regressor,
        predicts_a_matrix=lambda context, model: model.y_ndim_ == 2,
    ),
    "scikeras.KerasClassifier": replace(_WRAPPER, predict=wrappers.emit_scikeras_classifier),
}
TOOLKIT = Keras("Keras", "keras", _ENTRIES)
