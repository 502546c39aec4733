"""`run.py --tiny` shrinks every model, table and number of rounds, to try the scripts quickly."""

import os

TINY_VARIABLE = "SKL2ONNX_EXT_TINY_BENCHMARKS"


def size(full):
    return max(1, full // 20) if os.environ.get(TINY_VARIABLE) else full
