"""What a sample is labelled with: one label or, in a multi-label model, a set of them."""

from collections.abc import Callable, Iterable, Mapping

Label = int | str
LabelSet = tuple[Label, ...]
"""Any number of distinct labels, in the order of their texts."""
Target = Label | LabelSet
TargetKey = str | tuple[str, ...]


def label_set(labels: Iterable[Label]) -> LabelSet:
    """Sort labels by their texts, and drop any whose text has come before.

    >>> label_set(["login", "billing", 7, "7"])
    (7, 'billing', 'login')
    """
    firsts: dict[str, Label] = {}
    for label in labels:
        firsts.setdefault(str(label), label)
    return tuple(firsts[text] for text in sorted(firsts))


def labels_in(target: Target) -> LabelSet:
    """Return a target's labels, of which a plain label has one."""
    return target if isinstance(target, tuple) else (target,)


def key_of(target: Target) -> TargetKey:
    """Return what identifies a target. A label's text does, so 7 and "7" are one label."""
    return tuple(map(str, target)) if isinstance(target, tuple) else str(target)


def mapped(target: Target, function: Callable[[Label], Label]) -> Target:
    """Apply a function to each of a target's labels."""
    return label_set(map(function, target)) if isinstance(target, tuple) else function(target)


def as_known(target: Target, by_text: Mapping[str, Label]) -> Target:
    """Give each label the type that it is known under, such as 7 for "7"."""
    return mapped(target, lambda label: by_text.get(str(label), label))


def renamed(target: Target, label: Label, into: Label | None) -> Target | None:
    """Replace a label, or with None remove it. A set remains, even if it is left empty.

    >>> renamed(("a", "b"), "a", "b"), renamed(("a",), "a", None), renamed("a", "a", None)
    (('b',), (), None)
    """
    if not isinstance(target, tuple):
        return into if str(target) == str(label) else target
    replaced = (into if str(each) == str(label) else each for each in target)
    return label_set(each for each in replaced if each is not None)
