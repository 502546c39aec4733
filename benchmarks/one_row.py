"""What limits the single-row latency of the one-hot pipeline: its inputs and its trees, with nothing in between."""

import warnings

import baselines
import numpy as np
import timing
from onnx import TensorProto, helper
from run import jobs
from skl2onnx import to_onnx

from skl2onnx_ext import feeds


def graph_like(onx, nodes, inputs, initializers=()):
    output = helper.make_tensor_value_info(nodes[-1].output[0], TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "part", inputs, [output], initializers)
    return helper.make_model(graph, opset_imports=onx.opset_import, ir_version=onx.ir_version)


def calls(onx, fed):
    session = timing.session(onx)
    return lambda: [session.run(None, each) for each in fed]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    fit, X = next((fit, X) for name, fit, X in jobs() if name == "One-hot pipeline")
    model, rows = fit(), timing.batches_of(X, 1)
    baseline, ours = baselines.baseline_export(model, X), to_onnx(model, X[:1])
    fed, inputs = [feeds(ours, row) for row in rows], list(ours.graph.input)
    *outer, choice = ours.graph.node
    branch = helper.get_node_attr_value(choice, "else_branch")
    *preparing, trees = branch.node
    prepare = graph_like(ours, [*outer, *preparing], inputs, [*ours.graph.initializer, *branch.initializer])
    features = np.concatenate(calls(prepare, fed)())

    # The features take the place of the first input, so that the number of inputs stays.
    ready = [
        {trees.input[0]: own, **{each.name: row[each.name] for each in inputs[1:]}}
        for own, row in zip(features, fed, strict=True)
    ]
    given = helper.make_tensor_value_info(trees.input[0], TensorProto.FLOAT, None)
    nothing = helper.make_node("Identity", [inputs[0].name], ["same"])
    parts = {
        "baseline": calls(baseline, [feeds(baseline, row) for row in rows]),
        "ours": calls(ours, fed),
        "the inputs and the tree operator, given its features": calls(
            graph_like(ours, [trees], [given, *inputs[1:]]), ready
        ),
        "the inputs alone": calls(graph_like(ours, [nothing], inputs), fed),
    }
    best = timing.best_seconds(parts, 50)
    print("| one row | microseconds | speed-up over the baseline |\n| --- | --- | --- |")
    for name, seconds in best.items():
        print(f"| {name} | {seconds / len(rows) * 1e6:.1f} | {next(iter(best.values())) / seconds:.2f} |")
