"""The experts, and the components that they own.

A component is one look of one label inside one expert. Selectors, heads and the buffer know only
components, so renaming a label or moving it to another expert is an edit of this table.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner.experts.expert import Expert
from sedem_stream.learner.groups import NONE, Groups


@dataclass(frozen=True)
class ComponentTable:
    experts: tuple[Expert, ...]
    """Oldest first. All but the last are frozen."""
    labels: Ids
    """Each component's label id, or NONE for a vacant one."""
    owners: Ids
    """Each component's expert id, or NONE."""

    @classmethod
    def of(cls, first: Expert) -> Self:
        return cls((first,), np.zeros(0, np.int64), np.zeros(0, np.int64))

    @property
    def newest(self) -> Expert:
        return self.experts[-1]

    @cached_property
    def by_label(self) -> Groups:
        return Groups.by(self.labels)

    @cached_property
    def by_owner(self) -> Groups:
        return Groups.by(self.owners)

    @property
    def known(self) -> Ids:
        """The labels that have a component, in order of id."""
        return self.by_label.keys

    @cached_property
    def serving(self) -> list[Expert]:
        """The experts that own a component, in the order of `by_owner`."""
        owners = set(self.by_owner.keys.tolist())
        return [expert for expert in self.experts if expert.id in owners]

    @cached_property
    def ownership(self) -> Mask:
        """`[serving experts, components]`: whether the one owns the other."""
        return np.asarray(self.by_owner.keys[:, None] == self.owners)

    def labels_of(self, expert: Expert) -> set[int]:
        return set(self.labels[self.owners == expert.id].tolist())

    def components_of(self, label: int) -> Ids:
        return np.flatnonzero(self.labels == label)

    def best_own(self, labels: Ids, elbos: Floats, eligible: Mask | bool = True) -> Ids:
        """For each sample, the eligible component of its label that fits it best, or NONE."""
        own = (self.labels == labels[:, None]) & eligible
        # Components newer than `elbos` rank last, and a leading column catches rows with none.
        last = np.finfo(np.float32).min
        fit = np.full((len(labels), 1 + len(self.labels)), last)
        fit[:, 0], fit[:, 1 : 1 + elbos.shape[1]] = -np.inf, np.maximum(elbos, last)
        fit[:, 1:][~own] = -np.inf
        return fit.argmax(1) - 1

    def opened(self, label: int) -> tuple[Self, int]:
        """Give `label` a new component in the newest expert."""
        vacant = self.components_of(NONE)
        component = int(vacant[0]) if len(vacant) else len(self.labels)
        labels, owners = (
            np.concatenate([each[:component], [value], each[component + 1 :]])
            for each, value in ((self.labels, label), (self.owners, self.newest.id))
        )
        return replace(self, labels=labels, owners=owners), component

    def with_expert(self, expert: Expert) -> Self:
        """Put `expert` in place of the one with its id, or add it as the newest."""
        experts = {member.id: member for member in self.experts} | {expert.id: expert}
        return replace(self, experts=tuple(experts.values()))

    def relabelled(self, components: Ids, label: int) -> Self:
        return replace(self, labels=_filled(self.labels, components, label))

    def merged(self, retiring: Expert, heir: Expert) -> Self:
        """Retire an expert's network. Its components, and so its labels, pass to `heir`."""
        return replace(
            self,
            experts=tuple(expert for expert in self.experts if expert is not retiring),
            owners=np.where(self.owners == retiring.id, heir.id, self.owners),
        )

    def without(self, components: Ids) -> "ComponentTable":
        """Vacate `components`. A frozen expert that is left with none goes too."""
        owners = _filled(self.owners, components, NONE)
        needed = {*owners.tolist(), self.newest.id}
        experts = tuple(each.without(components) for each in self.experts if each.id in needed)
        return ComponentTable(experts, _filled(self.labels, components, NONE), owners)


def _filled(values: Ids, places: Ids, value: int) -> Ids:
    filled = values.copy()
    filled[places] = value
    return filled
