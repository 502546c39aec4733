"""Serves the file that MODEL names: `MODEL=model.onnx uvicorn service:app --workers 4`. Its API is shown at /docs."""

import os

import skl2onnx_ext
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

predictor = skl2onnx_ext.load(os.environ.get("MODEL", "model.onnx"), threads=1)
takes, gives = ({"content": {"application/json": {"schema": each}}} for each in predictor.json_schema.values())
app = FastAPI(title="Predictions")


@app.post("/predict", openapi_extra={"requestBody": takes}, responses={200: gives, 422: {"description": "Bad input"}})
async def predict(request: Request, explain: bool = False) -> Response:
    try:
        answer = await run_in_threadpool(predictor.predict_json, await request.body(), explain=explain)
    except skl2onnx_ext.InputError as error:  # it names the row and the column
        raise HTTPException(422, str(error)) from None
    return Response(answer, media_type="application/json")
