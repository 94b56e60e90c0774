"""The bench on which experiments run: a subsample, and the float outputs to compare with."""

from __future__ import annotations

from collections.abc import Sequence

from luci_py.graph import Array, Graph
from luci_py.validate.runner import Routine, Runner
from luci_py.validate.samples import Samples
from luci_py.validate.scoring import Score, Task
from luci_py.validate.sites import Site


class Bench:
    """Scores variants of the model and of its shadow against the untouched shadow."""

    def __init__(
        self, model: Graph, shadow: Graph, samples: Samples, task: Task, routine: Routine
    ) -> None:
        self.model, self.shadow, self.task, self.routine = model, shadow, task, routine
        self.inputs, self.labels = samples.real(), samples.labels
        self._reference = Runner(shadow, routine).outputs(self.inputs)
        self.observed = self.score(model)
        """What the whole integer model does."""

    def score(self, graph: Graph, routine: Routine | None = None) -> Score:
        """Run any graph that has the model's inputs and outputs."""
        score = Score(self.task)
        outputs = Runner(graph, routine or self.routine).outputs(self.inputs)
        score.add(self._reference, outputs, self.labels)
        return score

    def suffer(self, *sites: Site) -> Score:
        """Run the float model with just these quantizations in it."""
        graph = self.shadow.copy()
        # Last first, so that each still finds its tensor under the model's index.
        for site in reversed(sites):
            site.put_into(graph.main)
        return self.score(graph)

    def float_values(self, tensors: Sequence[int]) -> list[Array]:
        """Those tensors of the shadow, for the first few samples."""
        runner = Runner(self.shadow, self.routine, keep_tensors=True)
        slots = [runner.plan.kept[0, index] for index in tensors]
        return runner.run([array[:64] for array in self.inputs], slots)
