"""Keras's layers, against the network's own `predict`. They hold for any back end; lookups need TensorFlow's."""

import numpy as np
import pandas as pd
import pytest
from keras_support import assert_exports, keras, layers, network_of, ops, randomized, rows, tensorflow
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import assert_same, forest, run

import skl2onnx_ext
from skl2onnx_ext import verify
from skl2onnx_ext.errors import ExportError, InputError, RejectedRowError, UnsupportedModelError

pytestmark = pytest.mark.slow


def test_every_activation():
    names = [name for name in dir(keras.activations) if not name.startswith("_")]
    names = sorted(set(names) - {"get", "serialize", "deserialize", "threshold", "sparsemax", "glu"})
    assert_exports(network_of(lambda x: [layers.Dense(4, name)(x) for name in names]), rows())


def grid(x):
    return layers.Reshape((2, 3))(x)


def shared(x):
    dense = layers.Dense(6, "tanh")
    return dense(dense(x)) + dense(x * 2)


def nested(x):
    inner = keras.Sequential([keras.Input((6,)), layers.Dense(6, "elu"), layers.Dropout(0.5)])
    a, b = keras.Input((6,), name="z"), keras.Input((6,), name="a")
    pair = keras.Model({"z": a, "a": b}, [a - b, layers.Dense(2)(b)])
    return pair({"z": inner(x), "a": inner(inner(x))})


MERGES = ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate")
NETWORKS = {
    "activation_layers": lambda x: [
        *(layers.ReLU(1.5, 0.1, 0.5)(x), layers.ReLU(6)(x), layers.LeakyReLU(0.05)(x), layers.ELU(0.3)(x)),
        *(layers.PReLU()(x), layers.PReLU(shared_axes=[1])(grid(x)), layers.Softmax(1)(grid(x))),
        *(layers.Softmax([1, 2])(grid(x)), layers.Activation("swish")(x), layers.Dense(2, layers.LeakyReLU(0.4))(x)),
    ],
    "scaling": lambda x: [
        layers.Normalization(mean=np.arange(6), variance=[0.5, 1, 2, 3, 4, 5])(x),
        layers.Normalization(axis=None, mean=1, variance=3, invert=True)(x),
        layers.Normalization(axis=1, mean=[1, 2], variance=[3, 4])(grid(x)),
        *(layers.Rescaling(0.3, 2)(x), layers.Rescaling([1, 2, 3], [0, 1, 0])(grid(x))),
    ],
    "normalizations": lambda x: [
        *(layers.BatchNormalization()(x), layers.BatchNormalization(1, center=False, scale=False)(grid(x))),
        *(layers.LayerNormalization(axis)(grid(x)) for axis in (1, -1, [1, 2])),
        *(layers.LayerNormalization(center=False)(x), layers.LayerNormalization(rms_scaling=True)(x)),
        *(layers.UnitNormalization()(x), layers.UnitNormalization(1)(grid(x)), layers.RMSNormalization()(x)),
    ],
    "merges": lambda x: [
        *(getattr(layers, name)()([x, layers.Dense(6)(x)]) for name in MERGES),
        *(layers.Add()([grid(x), layers.Dense(3)(x)]), layers.Multiply()([x, layers.Dense(1)(x), x])),
        layers.Concatenate(1)([grid(x), grid(-x)]),
    ],
    "dot_products": lambda x: [
        *(layers.Dot(1, normalize=each)([x, layers.Dense(6)(x)]) for each in (False, True)),
        *(layers.Dot(axes)([grid(x), grid(layers.Dense(6)(x))]) for axes in (1, 2)),
        layers.Dot((2, 1))([grid(x), layers.Dense(3)(x)]),
    ],
    "reshaping": lambda x: [
        *(layers.Dense(4, "softmax")(layers.Permute((2, 1))(grid(x))), layers.Dense(2)(layers.RepeatVector(3)(x))),
        *(layers.Flatten("channels_first")(grid(x)), layers.GaussianNoise(1)(x)),
        *(layers.GlobalAveragePooling1D()(grid(x)), layers.GlobalMaxPooling1D("channels_first", True)(grid(x))),
    ],
    "operations": lambda x: [
        *(x[:, 1], x[:, ::-2], x[..., None], 2 - x / np.arange(1, 7, dtype="float32"), ops.log1p(ops.abs(x))),
        *(ops.clip(x, -1, 0.5), ops.mean(grid(x), 1), ops.sum(ops.square(x), -1, keepdims=True), ops.gelu(x)),
        *(ops.stack([x, -x], 1), ops.concatenate([x, ops.sigmoid(x)], -1), ops.cast(x, "int32"), ops.softmax(x)),
        *(keras.activations.relu(x, 0.1, 2.0), ops.cast(ops.cast(ops.relu(x), "bool"), "float32")),
    ],
    "shared_layer": shared,
    "nested_models": nested,
    "bins": lambda x: [
        *(
            layers.Discretization([-1, 0.1, 2], output_mode=each)(x)
            for each in ("int", "one_hot", "multi_hot", "count")
        ),
        layers.Embedding(3, 2)(layers.Discretization([0, 1])(x)),
    ],
}


@pytest.mark.parametrize("name", NETWORKS)
def test_layers(name):
    assert_exports(network_of(NETWORKS[name]), rows())


@pytest.mark.parametrize(
    "arguments",
    [{"target_opset": 12}, {"options": {"precision": "float"}}, {"options": {"precision": "double"}}],
    ids=str,
)
def test_options_with_doubles_as_input(arguments):
    model = network_of(lambda x: layers.Dense(2)(layers.LayerNormalization()(layers.Dense(5, "gelu")(x))))
    assert_exports(model, rows(dtype=np.float64), **arguments)


def test_a_network_of_doubles_keeps_its_digits():
    if keras.config.backend() == "jax":
        pytest.skip("JAX has no doubles by default")
    model = network_of(lambda x: layers.Dense(2, "selu", dtype="float64")(x), dtype="float64")
    X = rows(dtype=np.float64)
    np.testing.assert_allclose(run(to_onnx(model, X[:1]), X)[0], ops.convert_to_numpy(model(X)), rtol=1e-11)


def test_a_sample_with_more_axes_gives_an_input_with_those():
    model = randomized(keras.Sequential([keras.Input((2, 3)), layers.Dense(2)]))
    X = rows().reshape(-1, 2, 3)
    onx = assert_exports(model, X)
    assert [each.dim_value for each in onx.graph.input[0].type.tensor_type.shape.dim] == [0, 2, 3]
    assert verify(model, onx, X).ok
    predictor, want = skl2onnx_ext.load(onx), run(onx, X)[0]
    for given in (X, X[:1], rows(), rows()[:1].tolist()):
        np.testing.assert_allclose(predictor.predict(given), want[: len(given)], atol=1e-6)
    X[7, 1, 0] = np.nan
    with pytest.raises(RejectedRowError, match="Row 7"):
        predictor.predict(X)
    assert np.isnan(skl2onnx_ext.load(onx, on_invalid="nan").predict(X)).any(axis=1).nonzero()[0].tolist() == [7]
    for call in (predictor.predict, lambda other: to_onnx(model, other)):
        with pytest.raises(InputError):
            call(rows().reshape(-1, 3, 2))


def test_a_wide_encoding():
    model = network_of(lambda x: layers.Dense(2)(layers.CategoryEncoding(5000, "one_hot")(x)), 2, "int64")
    assert_exports(model, np.array([[0, 4999], [17, 17]]))


def test_a_boundary_and_nan_reach_the_same_bin():
    boundaries = np.array([-0.7, 0, 0.1, 1e9], np.float32)
    model = network_of(layers.Discretization(boundaries.tolist()), width=1)
    X = np.r_[boundaries, np.nextafter(boundaries[[0, 2, 3]], -np.inf), np.nan, np.inf].astype(np.float32)[:, None]
    assert_exports(model, X)


def test_values_on_which_the_back_ends_disagree_are_rejected():
    model = network_of(lambda x: [layers.Dense(2, "relu")(x[:, :1]), layers.Embedding(4, 2)(x[:, 1])], width=2)
    X = np.array([[1, 3.9], [np.nan, 0], [np.inf, 0], [0, 4], [0, -1], [0, np.nan]], np.float32)
    onx = assert_exports(model, X[:1])
    assert np.isnan(skl2onnx_ext.load(onx, on_invalid="nan").predict(X)).all(axis=1).tolist() == [False] + [True] * 5
    with pytest.raises(RejectedRowError, match="outside 0 to 3"):
        skl2onnx_ext.load(onx).predict(X[3:4])


def customers(n=120):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "shop": rng.choice([3, 7, 11, 0, -1, 2**40], n),
            "price in €": rng.lognormal(size=n),
            "city": pd.Series(rng.choice(["Oslo", "Köln", "Lima", "nan", "[UNK]", "企業"], n), dtype=object),
        }
    )


def named_inputs():
    tensorflow()
    kinds = {"price in €": "float32", "city": "string", "shop": "int64"}
    return {name: keras.Input((1,), dtype=kind, name=f"input_{i}") for i, (name, kind) in enumerate(kinds.items())}


def tensors(X):
    return {name: tensorflow().constant(X[[name]].to_numpy()) for name in X}


def test_lookups_in_every_mode():
    inputs, X, outputs = named_inputs(), customers(), []
    for mode in ("int", "one_hot", "multi_hot", "count"):
        for mask, padding in ((False, {}), (True, {"max_tokens": 8, "pad_to_max_tokens": mode != "int"})):
            settings = {"output_mode": mode, **padding}
            cities = layers.StringLookup(vocabulary=["Köln", "nan"], mask_token="Oslo" if mask else None, **settings)
            shops = layers.IntegerLookup(vocabulary=[2**40, 7], mask_token=0 if mask else None, **settings)
            outputs += [cities(inputs["city"]), shops(inputs["shop"])]
    model = keras.Model(inputs, [*outputs, inputs["price in €"] * 1])
    assert_exports(model, X, tensors(X))


def customer_network(**lookup):
    inputs = named_inputs()
    city = layers.StringLookup(vocabulary=["Köln", "Oslo", "企業"], **lookup)(inputs["city"])
    shop = layers.CategoryEncoding(3, "multi_hot")(layers.IntegerLookup(vocabulary=[7, 3])(inputs["shop"]))
    vectors = layers.Flatten()(layers.Embedding(5, 3, mask_zero=True)(city))
    hidden = layers.Dense(4, "relu")(layers.Concatenate()([inputs["price in €"], vectors, shop]))
    return randomized(
        keras.Model(inputs, {"risk": layers.Dense(1, "sigmoid")(hidden), "kind": layers.Dense(2)(hidden)})
    )


def test_named_inputs_and_outputs():
    model, X = customer_network(), customers()
    onx = assert_exports(model, X, tensors(X))
    assert verify(model, onx, X).ok
    assert to_onnx(model, X[:1]).SerializeToString() == onx.SerializeToString()
    predictor = skl2onnx_ext.load(onx)
    np.testing.assert_allclose(np.asarray(predictor.predict(X.iloc[:, ::-1])), run(onx, X)[0])
    assert '["kind_0", "kind_1", "risk"]'.replace(" ", "") in onx.metadata_props[0].value.replace(" ", "")
    with pytest.raises(RejectedRowError, match="city"):
        predictor.predict(X.assign(city=None))
    with pytest.raises(InputError, match="'shop'"):
        to_onnx(model, X.rename(columns={"shop": "store"}))


def test_empty_text_can_be_the_mask_token():
    X = customers().replace("Lima", "")
    assert_exports(customer_network(mask_token=""), X, tensors(X))


def test_a_lookup_without_an_index_for_unknown_values_rejects_them():
    X = customers()
    known = X[X.city.isin(["Köln", "Oslo"])]
    onx = assert_exports(customer_network(num_oov_indices=0), known, tensors(known))
    with pytest.raises(RejectedRowError, match="vocabulary"):
        skl2onnx_ext.load(onx).predict(X)


def test_a_feature_space_with_crosses():
    X = customers().rename(columns={"price in €": "price"}).replace(2**40, 5).assign(age=np.arange(120.0))
    space = keras.utils.FeatureSpace
    tf = tensorflow()
    features = {"price": "float_normalized", "age": "float_discretized", "shop": "integer_categorical"}
    features = space({**features, "city": "string_categorical"}, crosses=[("age", "city"), ("city", "shop")])
    features.adapt(tf.data.Dataset.from_tensor_slices({name: X[name].to_numpy() for name in X}).batch(200))
    model = randomized(keras.Model(features.get_inputs(), layers.Dense(2)(features.get_encoded_features())))
    X.loc[1:9, "city"] = "elsewhere"
    assert_exports(model, X, tensors(X))


def test_a_function_calls_a_network():
    X, scaler = pd.DataFrame(rows(dtype=float), columns=list("abcdef")), StandardScaler().fit(rows())
    model = network_of(lambda x: [layers.Dense(3, "softmax")(x), layers.Dense(1)(x)])

    def score(frame):
        classes, amount = model.predict(scaler.transform(frame.to_numpy()), verbose=0)
        return pd.DataFrame({"kind": classes.argmax(axis=1), "amount": amount.ravel() * frame["a"]})

    kind, amount = run(to_onnx(score, X[:5]), X)
    assert kind.ravel().tolist() == score(X).kind.tolist()
    np.testing.assert_allclose(amount.ravel(), score(X).amount, atol=1e-5)


def test_a_function_of_one_record_calls_a_network_plainly():
    model, X = network_of(layers.Dense(1, "sigmoid"), 2), pd.DataFrame(rows(2, float)[:20], columns=["a", "b"])
    tensorflow()

    def score(record):
        return float(model(np.array([[record["a"], record["b"] * 2]]), training=False).numpy()[0, 0])

    records = X.to_dict("records")
    np.testing.assert_allclose(run(to_onnx(score, records[0]), X)[0].ravel(), list(map(score, records)), atol=1e-6)


def test_a_function_gives_a_network_a_list_with_more_axes():
    x = keras.Input((3, 2))
    model = randomized(keras.Model([x], layers.Dense(1)(layers.Flatten()(x))))

    def score(X):
        return model.predict([X.reshape(-1, 3, 2)], verbose=0)

    np.testing.assert_allclose(run(to_onnx(score, rows()[:5]), rows())[0], score(rows()), atol=1e-5)


def test_a_function_gives_a_network_named_inputs():
    model, X, tf = customer_network(), customers(), tensorflow()

    def score(frame):
        frame = frame.assign(city=frame["city"].str.strip())
        inputs = {name: tf.convert_to_tensor(frame[[name]].to_numpy()) for name in frame.columns}
        return model.predict(inputs, verbose=0)["risk"][:, 0]

    np.testing.assert_allclose(run(to_onnx(score, X[:5]), X)[0].ravel(), score(X), atol=1e-6)


def compiled(width, outputs, activation, loss):
    model = keras.Sequential([keras.Input((width,)), layers.Dense(5, "relu"), layers.Dense(outputs, activation)])
    model.compile("sgd", loss)
    return randomized(model)


def pipeline_into(step, y):
    X = customers()
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((StandardScaler(), ["price in €"]), (encoder, ["city"]))
    return make_pipeline(columns, step).fit(X, y), X


def test_the_regressor_of_keras_ends_a_pipeline_in_silence(capsys):
    step = keras.wrappers.SKLearnRegressor(lambda X, y: compiled(X.shape[1], 1, None, "mse"))
    model, X = pipeline_into(step, np.arange(120.0) / 100)
    capsys.readouterr()
    onx = to_onnx(model, X[:1])
    assert not capsys.readouterr().out or keras.config.backend() != "tensorflow"  # others print from a thread
    np.testing.assert_allclose(skl2onnx_ext.load(onx).predict(X), model.predict(X), atol=1e-5)


def test_trees_split_on_the_result_of_the_transformer_of_keras():
    step = keras.wrappers.SKLearnTransformer(lambda X, y: compiled(6, 1, None, "mse"), fit_kwargs={"verbose": 0})
    model = make_pipeline(step, forest(n_estimators=2, max_depth=3)).fit(rows(), rows()[:, 0])
    assert_same(model, to_onnx(model, rows()[:1]), rows())


def test_the_classifier_of_keras_gives_its_decision_function():
    step = keras.wrappers.SKLearnClassifier(lambda X, y: compiled(X.shape[1], 2, "softmax", "categorical_crossentropy"))
    model, X = pipeline_into(step, np.resize(["no", "yes"], 120))
    labels, scores = run(to_onnx(model, X[:1], options={"zipmap": False}), X)
    assert labels.tolist() == model.predict(X).tolist()
    np.testing.assert_allclose(scores, model.decision_function(X), atol=1e-6)


@pytest.mark.parametrize(
    ("y", "head"),
    [
        (np.resize(["no", "yes"], 120), (1, "sigmoid", "binary_crossentropy")),
        (np.resize([9, 2, 5], 120), (3, "softmax", "sparse_categorical_crossentropy")),
        (np.resize([[0, 1], [1, 1], [0, 0]], (120, 2)), (2, "sigmoid", "binary_crossentropy")),
        (np.arange(120.0) / 100, (1, None, "mse")),
    ],
    ids=["binary", "multiclass", "multilabel", "regression"],
)
def test_scikeras_ends_a_pipeline(y, head):
    wrappers = pytest.importorskip("scikeras.wrappers")
    kind = wrappers.KerasRegressor if head[-1] == "mse" else wrappers.KerasClassifier
    model, X = pipeline_into(kind(lambda meta: compiled(meta["n_features_in_"], *head), verbose=0), y)
    outputs = run(to_onnx(model, X[:1], options={"zipmap": False} if head[1] else None), X)
    if head[1]:
        assert outputs[0].tolist() == model.predict(X).tolist()
    want = model.predict_proba(X) if head[1] else model.predict(X)[:, None]
    np.testing.assert_allclose(outputs[-1], want, atol=1e-5)


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda x: layers.Dropout(0.5)(x, training=True), "training=True"),
        (lambda x: layers.Dense(2, dtype="mixed_float16")(x), "float16"),
        (lambda x: x - ops.mean(x, axis=0, keepdims=True), "mixes the rows"),
    ],
)
def test_what_has_no_right_file_is_refused(build, cause):
    with pytest.raises(UnsupportedModelError, match=f"{cause}|would not match"):
        to_onnx(network_of(build), rows())


def test_a_wrong_number_of_columns_is_refused():
    with pytest.raises(ExportError, match="6 columns"):
        to_onnx(network_of(layers.Dense(1)), rows(5))
