"""Exports a MultiOutputRegressor over a scaler and LightGBM, and runs the saved file on rows that it has not seen."""

import numpy as np
import onnx
import onnxruntime
import skl2onnx_ext
from lightgbm import LGBMRegressor
from skl2onnx import to_onnx
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

# From nine measurements of a patient, predict blood sugar and the progress of the disease. All in float64.
table, progress = load_diabetes(return_X_y=True, scaled=False)
X, held_out, y, _ = train_test_split(table[:, :9], np.c_[table[:, 9], progress], random_state=0)
model = MultiOutputRegressor(make_pipeline(StandardScaler(), LGBMRegressor(verbose=-1))).fit(X, y)

onnx.save(to_onnx(model, X[:1]), "diabetes.onnx")

session = onnxruntime.InferenceSession("diabetes.onnx")
(predicted,) = session.run(None, {"X": held_out})
print(f"diabetes.onnx gives {predicted.dtype} of shape {predicted.shape}, with values up to {predicted.max():.0f}.")
print(f"Largest difference from Python: {np.abs(predicted - model.predict(held_out)).max():.1e}")
print(skl2onnx_ext.verify(model, "diabetes.onnx", held_out))
