"""The names in `Batch.reading`, the record of how a file was read, that the model acts on."""

# An entry of this option makes a first batch multi-label, even if no sample in it has several.
MULTI_LABEL = "multi_label"
