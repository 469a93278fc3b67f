"""The experts, and the components that they own.

A component is one look of one label inside one expert. Selectors, heads and the buffer know only
components, so renaming a label or moving it to another expert is an edit of this table.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.blend import Blend
from sedem_stream.learner.expert import Expert
from sedem_stream.learner.state import stored

NONE = -1
"""In place of a component, a label or an expert."""


@stored
@dataclass(frozen=True)
class Roster:
    experts: tuple[Expert, ...]
    """Oldest first. All but the last are frozen."""
    labels: Tensor
    """Each component's label id, or NONE for a vacant one."""
    owners: Tensor
    """Each component's expert id, or NONE."""

    @classmethod
    def of(cls, first: Expert) -> Self:
        return cls((first,), first.slots.clone(), first.slots.clone())

    @property
    def newest(self) -> Expert:
        return self.experts[-1]

    @cached_property
    def known(self) -> list[int]:
        """The labels that have a component, in order of id."""
        return sorted(set(self.labels.tolist()) - {NONE})

    @cached_property
    def expert_ids(self) -> Tensor:
        return self.owners.new_tensor([expert.id for expert in self.experts])

    @cached_property
    def usual_elbo_weight(self) -> Tensor:
        return torch.stack([expert.blend.weights for expert in self.experts])[:, 0].mean()

    def components_in(self, expert: Expert) -> Tensor:
        return (self.owners == expert.id).nonzero()[:, 0]

    def labels_of(self, expert: Expert) -> set[int]:
        return set(self.labels[self.owners == expert.id].tolist())

    def components_of(self, label: int) -> Tensor:
        return (self.labels == label).nonzero()[:, 0]

    def by_expert(self, elbos: Tensor) -> Tensor:
        """Each expert's ELBO, `[rows, experts]`: the log-sum-exp of its components'."""
        members, padding = self._members
        return elbos[:, members].add_(padding).logsumexp(2)

    @cached_property
    def _members(self) -> tuple[Tensor, Tensor]:
        """Each expert's components, `[experts, most]`, and minus infinity where it has fewer."""
        owned = (self.owners == self.expert_ids[:, None]).float()
        is_member, members = owned.topk(int(owned.sum(1).max()))
        return members, is_member.log()

    def by_label(self, scores: Tensor) -> Tensor:
        """The best of `scores[row, component]` for each known label, `[rows, known]`."""
        best = scores.new_full((len(scores), len(self.known) + 1), -math.inf)
        return best.scatter_reduce_(1, self._columns.expand_as(scores), scores, "amax")[:, 1:]

    @cached_property
    def _columns(self) -> Tensor:
        return torch.searchsorted(self.labels.new_tensor([NONE, *self.known]), self.labels)

    def best_own(self, labels: Tensor, elbos: Tensor, eligible: Tensor | bool = True) -> Tensor:
        """For each sample, the eligible component of its label that fits it best, or NONE."""
        own = (self.labels == labels[:, None]) & eligible
        # Components newer than `elbos` rank last, and a leading column catches rows with none.
        fit = F.pad(elbos, (0, own.shape[1] - elbos.shape[1]), value=-math.inf).nan_to_num()
        return F.pad(fit.masked_fill(~own, -math.inf), (1, 0), value=-math.inf).argmax(1) - 1

    def opened(self, label: int) -> tuple[Self, int]:
        """Give `label` a new component in the newest expert."""
        vacant = self.components_of(NONE)
        component = int(vacant[0]) if len(vacant) else len(self.labels)
        room = (0, 0 if len(vacant) else 1)
        labels, owners = F.pad(self.labels, room).clone(), F.pad(self.owners, room).clone()
        labels[component], owners[component] = label, self.newest.id
        return replace(self, labels=labels, owners=owners), component

    def with_expert(self, expert: Expert) -> Self:
        """Put `expert` in place of the one with its id, or add it as the newest."""
        experts = {member.id: member for member in self.experts} | {expert.id: expert}
        return replace(self, experts=tuple(experts.values()))

    def relabelled(self, components: Tensor, label: int) -> Self:
        return replace(self, labels=self.labels.index_fill(0, components, label))

    def unblended(self, label: int) -> Self:
        """Reset the blend of each expert that knows `label`, after drift has misled them."""
        prior = Blend.prior(self.labels.device)
        experts = (
            replace(e, blend=prior) if label in self.labels_of(e) else e for e in self.experts
        )
        return replace(self, experts=tuple(experts))

    def merged(self, retiring: Expert, heir: Expert) -> Self:
        """Retire an expert's network. Its components, and so its labels, pass to `heir`."""
        return replace(
            self,
            experts=tuple(expert for expert in self.experts if expert is not retiring),
            owners=self.owners.masked_fill(self.owners == retiring.id, heir.id),
        )

    def without(self, components: Tensor) -> "Roster":
        """Vacate `components`. A frozen expert that is left with none goes too."""
        owners = self.owners.index_fill(0, components, NONE)
        needed = {*owners.tolist(), self.newest.id}
        experts = tuple(each.without(components) for each in self.experts if each.id in needed)
        return Roster(experts, self.labels.index_fill(0, components, NONE), owners)
