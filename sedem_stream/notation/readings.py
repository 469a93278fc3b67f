"""What the readers and the model both know of the entries that say how a file was read."""

# An entry of this option makes a first batch multi-label, even if no sample in it has several.
MULTI_LABEL = "multi_label"
