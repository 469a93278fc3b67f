"""A write's labels, in the spellings that the model has for them.

This comes before the log, so that replaying it never merges labels that were learned apart.
"""

from dataclasses import replace

from sedem_client.targets import labels_in, mapped
from sedem_stream.features.inputs.labels import Vocabulary
from sedem_stream.notation.spellings import LabelSpellings
from sedem_stream.runtime.requests import Feedback, Relabel
from sedem_stream.store.changes import Learn

Labelled = Learn | Feedback | Relabel


def respelled(action: Labelled, vocabulary: Vocabulary) -> Labelled:
    """The action itself if no label changes, since work that is done ahead knows it by identity."""
    if all(label in vocabulary for target in action.labels for label in labels_in(target)):
        return action
    spellings = LabelSpellings(vocabulary.labels.values())
    labels = [mapped(target, spellings.first) for target in action.labels]
    return action if labels == action.labels else replace(action, labels=labels)
