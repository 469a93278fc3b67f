"""The learner as river classifiers. Stored pickles name this package, so its path must stay."""

from sedem_stream.classifier.multi_label import SedemMultiLabelClassifier
from sedem_stream.classifier.single_label import SedemClassifier

__all__ = ["SedemClassifier", "SedemMultiLabelClassifier"]
