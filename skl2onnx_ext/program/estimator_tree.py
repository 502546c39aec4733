"""The model as a tree of estimators, in which each node holds the options that apply to it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from ..errors import ExportError
from ..ir.precision import Precision
from ..registry.lookup import is_tree_model
from ..registry.scoring_function import ScoringFunction
from ..registry.structure import sub_estimators_in_use
from ..registry.table import toolkits
from ..registry.toolkit import TreeToolkit
from ..utils.class_names import package_of, qualified_name


@dataclass(eq=False)
class EstimatorNode:
    model: Any
    #: As in `step__name`. The whole model has "", and the fitted clones of one template share a path.
    path: str
    parent: EstimatorNode | None
    children: list[EstimatorNode] = field(default_factory=list)
    #: The options given for this very estimator.
    explicit: dict[str, Any] = field(default_factory=dict)
    #: The inherited options, overridden by the explicit ones.
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """A class from another package is named with it, because scikit-learn may have one of the same name."""
        if isinstance(self.model, ScoringFunction):
            return f"the function {self.model.name}"
        cls = type(self.model)
        familiar = ["__main__", *(each.package for each in toolkits() if isinstance(each, TreeToolkit))]
        class_name = cls.__name__ if package_of(cls) in familiar else qualified_name(cls)
        return f"step {self.path!r} ({class_name})" if self.path else class_name

    @property
    def precision(self) -> Precision:
        return self.options.get("precision", Precision.AUTO)

    @property
    def layout(self) -> str:
        """The option `inputs`."""
        return self.options.get("inputs") or "columns"

    @property
    def holds_trees(self) -> bool:
        return is_tree_model(self.model) or any(child.holds_trees for child in self.children)

    def subtree(self) -> list[EstimatorNode]:
        """This node and all below it, breadth first."""
        nodes = [self]
        for node in nodes:
            nodes += node.children
        return nodes

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """An `ExportError` from this block names this estimator, unless it already names an inner one."""
        try:
            yield
        except ExportError as error:
            error.step = error.step or self.label
            raise


def add_descendants(top: EstimatorNode, known: Iterable[int]) -> list[EstimatorNode]:
    """Returns `top` and the new nodes. An estimator that occurs twice, or whose id is `known`, gets no second."""
    nodes, seen, sub_estimators = [top], {id(top.model), *known}, sub_estimators_in_use()
    for node in nodes:
        for name, child in sub_estimators(node.model):
            if id(child) not in seen:
                seen.add(id(child))
                node.children.append(EstimatorNode(child, f"{node.path}__{name}" if node.path else name, node))
        nodes += node.children
    return nodes
