"""Each expert learns how to blend its sources from the answers that it has just given."""

from dataclasses import replace

import numpy as np

from sedem_stream.device import Ids
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.inference.router import Routing

# A label that is this rare in a step, beside the commonest, is not one of those now arriving.
ARRIVING_SHARE = 1 / 6


def reweighed(table: ComponentTable, routing: Routing, labels: Ids) -> ComponentTable:
    """Let each expert that answered learn, from the true `labels`, how to blend its sources."""
    serving = table.serving
    for place, rows in Groups.by(routing.places):
        expert = serving[place]
        components = np.flatnonzero(table.owners == expert.id)
        correct = table.labels[components] == labels[rows, None]
        # Only labels now arriving compete, or a source would earn trust by forgetting the others.
        counts = correct.sum(0)
        arriving = counts > ARRIVING_SHARE * counts.max()
        judged = correct[:, arriving].any(1)
        if len(set(labels[rows[judged]].tolist())) > 1:
            evidence = routing.evidence[:, rows[judged, None], components[arriving]]
            truth = correct[judged][:, arriving]
            blend = expert.blend.updated(np.moveaxis(evidence, 0, 2), truth, len(labels))
            table = table.with_expert(replace(expert, blend=blend))
    return table
