"""examples/service.py as it would be written for the pickled model."""

import json
import pickle
from pathlib import Path

import pandas as pd
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

model = pickle.loads(Path("model.pkl").read_bytes())
app = FastAPI(title="Predictions")


def predict_json(body):
    rows = json.loads(body)
    predictions = model.predict(pd.DataFrame(rows if isinstance(rows, list) else [rows]))
    return json.dumps([{"prediction": each} for each in predictions.tolist()])


@app.post("/predict")
async def predict(request: Request):
    try:
        answer = await run_in_threadpool(predict_json, await request.body())
    except Exception as error:  # the libraries raise many classes for bad input
        raise HTTPException(422, ascii(error)) from None
    return Response(answer, media_type="application/json")
