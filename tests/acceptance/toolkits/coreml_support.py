"""Core ML specifications, written from scikit-learn's fitted models. coremltools' converter needs an old release."""

import numpy as np
import pytest
from sklearn.base import is_classifier

DOUBLE, FLOAT32 = 65600, 65568


def new_spec(inputs, outputs):
    """Each feature is "double", "int64", "string", "dictionary", or the length of an array."""
    spec = pytest.importorskip("coremltools.proto.Model_pb2").Model(specificationVersion=1)
    for features, kinds in ((spec.description.input, inputs), (spec.description.output, outputs)):
        for name, kind in kinds.items():
            declared = features.add(name=name).type
            if isinstance(kind, str):
                getattr(declared, f"{kind}Type").SetInParent()
            else:
                declared.multiArrayType.shape.append(kind)
                declared.multiArrayType.dataType = DOUBLE
    return spec


def model_of(kind, inputs, outputs, **fields):
    spec = new_spec(inputs, outputs)
    getattr(spec, kind).CopyFrom(type(getattr(spec, kind))(**fields))
    return spec


def pipeline_of(inputs, *models):
    spec = new_spec(inputs, {})
    spec.description.output.extend(models[-1].description.output)
    spec.pipeline.models.extend(models)
    return spec


def vectorizer(inputs, **sizes):
    sizes = {name: sizes.get(name, 1 if isinstance(kind, str) else kind) for name, kind in inputs.items()}
    columns = [{"inputColumn": name, "inputDimensions": size} for name, size in sizes.items()]
    return model_of("featureVectorizer", inputs, {"x": sum(sizes.values())}, inputList=columns)


def predictor(family, source, **fields):
    if is_classifier(source):
        kind = "string" if isinstance(source.classes_[0], str) else "int64"
        fields[f"{kind}ClassLabels"] = {"vector": source.classes_.tolist()}
    kind = family + ("Classifier" if is_classifier(source) else "Regressor")
    return model_of(kind, {"x": source.n_features_in_}, {"y": "double"}, **fields)


def glm_of(source, weights=None, offsets=None, **fields):
    weights = np.atleast_2d(source.coef_ if weights is None else weights)
    offsets = np.ravel(source.intercept_ if offsets is None else offsets)
    return predictor("glm", source, weights=[{"value": each} for each in weights], offset=offsets, **fields)


def nodes_of(tree, values, tree_id=0, behavior=0, first_output=0):
    """`values` is `[nodes, outputs]`. The behaviors 0 to 3 spell the same splits. The root comes last."""
    nodes, missing_left = [], getattr(tree, "missing_go_to_left", np.zeros(tree.node_count))
    for i in reversed(range(tree.node_count)):
        node = {"treeId": tree_id, "nodeId": 7 * i, "relativeHitRate": tree.weighted_n_node_samples[i]}
        if tree.children_left[i] < 0:
            terms = [{"evaluationIndex": j, "evaluationValue": each} for j, each in enumerate(values[i], first_output)]
            nodes.append({**node, "nodeBehavior": 6, "evaluationInfo": terms})
            continue
        left, right, is_flipped = 7 * tree.children_left[i], 7 * tree.children_right[i], behavior >= 2
        threshold = np.nextafter(tree.threshold[i], np.inf) if behavior in (1, 2) else tree.threshold[i]
        node |= {"nodeBehavior": behavior, "branchFeatureIndex": tree.feature[i], "branchFeatureValue": threshold}
        node |= {"trueChildNodeId": right if is_flipped else left, "falseChildNodeId": left if is_flipped else right}
        nodes.append({**node, "missingValueTracksTrueChild": bool(missing_left[i]) != is_flipped})
    return nodes


def trees_of(source, nodes, base, transform=0):
    trees = {"nodes": nodes, "numPredictionDimensions": len(base), "basePredictionValue": base}
    return predictor("treeEnsemble", source, treeEnsemble=trees, postEvaluationTransform=transform)


def forest_of(source):
    nodes, trees = [], [each.tree_ for each in source.estimators_]
    for i, tree in enumerate(trees):
        values = tree.value.reshape(tree.node_count, -1)
        if is_classifier(source):
            values = (values / values.sum(axis=1, keepdims=True))[:, len(source.classes_) == 2 :]
        nodes += nodes_of(tree, values / len(trees), i, behavior=i % 4)
    return trees_of(source, nodes, [0] * values.shape[1])


def svm_of(source, is_sparse=False):
    gamma, c = source._gamma, source.coef0
    settings = {"linear": {}, "rbf": {"gamma": gamma}, "sigmoid": {"gamma": gamma, "c": c}}
    fields = {"kernel": {f"{source.kernel}Kernel": settings.get(source.kernel, {"gamma": gamma, "c": c, "degree": 3})}}
    if is_sparse:
        nodes = [[{"index": i, "value": v} for i, v in enumerate(each, 1) if v] for each in source.support_vectors_]
        fields["sparseSupportVectors"] = {"vectors": [{"nodes": each} for each in nodes]}
    else:
        fields["denseSupportVectors"] = {"vectors": [{"values": each} for each in source.support_vectors_]}
    coefficients, rho = [{"alpha": each} for each in source._dual_coef_], -source._intercept_
    if not is_classifier(source):
        return predictor("supportVector", source, coefficients=coefficients[0], rho=rho[0], **fields)
    fields |= {"numberOfSupportVectorsPerClass": source.n_support_, "probA": source._probA, "probB": source._probB}
    return predictor("supportVector", source, coefficients=coefficients, rho=rho, **fields)
