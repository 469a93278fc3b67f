"""The table of components: which label each one models, and which expert owns it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.learner.experts.expert import Expert
from sedem_stream.learner.groups import NONE, Groups


@dataclass(frozen=True)
class ComponentTable:
    """The experts, and the components that they own.

    A *component* models one cluster of one label inside one expert. Its id is its index in this
    table. Selectors, heads and the buffer know only components, so giving a cluster to another
    label or to another expert is an edit of this table alone. A component whose label has been
    forgotten is *vacant*, and its id is used again.

    Attributes:
        experts: The experts, oldest first. All but the last are frozen.
        labels: `[components]`. Each one's label id, or NONE if it is vacant.
        owners: `[components]`. Each one's expert id, or NONE if it is vacant.
    """

    experts: tuple[Expert, ...]
    labels: Ints
    owners: Ints

    @classmethod
    def of(cls, first: Expert) -> Self:
        """Start a table with one expert and no component."""
        return cls((first,), np.zeros(0, np.int64), np.zeros(0, np.int64))

    @property
    def newest(self) -> Expert:
        return self.experts[-1]

    @cached_property
    def by_label(self) -> Groups:
        """The components, grouped by label id."""
        return Groups.by(self.labels)

    @cached_property
    def by_owner(self) -> Groups:
        """The components, grouped by expert id."""
        return Groups.by(self.owners)

    @property
    def known_labels(self) -> Ints:
        """The ids of the labels that have a component, ascending."""
        return self.by_label.keys

    @cached_property
    def active_experts(self) -> list[Expert]:
        """The experts that own a component, in the order of `by_owner`."""
        owners = set(self.by_owner.keys.tolist())
        return [expert for expert in self.experts if expert.id in owners]

    @cached_property
    def ownership(self) -> Mask:
        """`[active experts, components]`. Whether that expert owns that component."""
        return np.asarray(self.by_owner.keys[:, None] == self.owners)

    def labels_of(self, expert: Expert) -> set[int]:
        return set(self.labels[self.owners == expert.id].tolist())

    def components_of(self, label: int) -> Ints:
        return np.flatnonzero(self.labels == label)

    def best_components(self, labels: Ints, elbos: Floats, eligible: Mask | bool = True) -> Ints:
        """Choose for each sample the component of its label that has the highest ELBO.

        Args:
            labels: `[samples]`.
            elbos: `[samples, components]`. Components that were opened after these were computed
                may be missing, and then rank last.
            eligible: `[components]`. Which components may be chosen.

        Returns:
            `[samples]`, with NONE where the label has no eligible component.
        """
        lowest = np.finfo(np.float32).min
        ranking = np.full((len(labels), len(self.labels)), lowest)
        ranking[:, : elbos.shape[1]] = np.maximum(elbos, lowest)
        is_candidate = (self.labels == labels[:, None]) & eligible
        if not is_candidate.any():
            return np.full(len(labels), NONE)
        best = np.where(is_candidate, ranking, -np.inf).argmax(1)
        return np.where(is_candidate.any(1), best, NONE)

    def with_new_component(self, label: int) -> tuple[Self, int]:
        """Give `label` a new component in the newest expert. Return the table and the new id."""
        vacant = self.components_of(NONE)
        if len(vacant):
            component = int(vacant[0])
            labels = _with_value(self.labels, component, label)
            owners = _with_value(self.owners, component, self.newest.id)
        else:
            component = len(self.labels)
            labels = np.append(self.labels, label)
            owners = np.append(self.owners, self.newest.id)
        return replace(self, labels=labels, owners=owners), component

    def with_expert(self, expert: Expert) -> Self:
        """Put `expert` in place of the one with its id, or add it as the newest."""
        by_id = {each.id: each for each in self.experts}
        by_id[expert.id] = expert
        return replace(self, experts=tuple(by_id.values()))

    def relabelled(self, components: Ints, label: int) -> Self:
        return replace(self, labels=_with_value(self.labels, components, label))

    def merged(self, retired: Expert, successor: Expert) -> Self:
        """Drop an expert's network, and pass its components to `successor`."""
        return replace(
            self,
            experts=tuple(expert for expert in self.experts if expert is not retired),
            owners=np.where(self.owners == retired.id, successor.id, self.owners),
        )

    def without(self, components: Ints) -> "ComponentTable":
        """Vacate `components`, and drop any frozen expert that is left with none."""
        labels = _with_value(self.labels, components, NONE)
        owners = _with_value(self.owners, components, NONE)
        needed = {*owners.tolist(), self.newest.id}
        experts = tuple(each.without(components) for each in self.experts if each.id in needed)
        return ComponentTable(experts, labels, owners)


def _with_value(values: Ints, indices: Ints | int, value: int) -> Ints:
    changed = values.copy()
    changed[indices] = value
    return changed
