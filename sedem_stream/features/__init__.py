"""From a batch of samples to the feature vectors that the learner reads.

    Batch --Schema.admit--> checked --Schema.read--> a tensor a field --Encoder--> features

`inputs` checks and decodes a batch: a `Schema` holds one `Layout` for each of its fields. `stems`
holds the frozen feature extractors: an `Encoder` holds one stem for each field.

To add a kind of input, such as audio:

1. Add a `Field` that carries it to `sedem_client.batch`, with its message in the proto. Recognise
   it in the client's `values.py`, and convert it in the client's `encoding.py` and `decoding.py`,
   in `service/decoding.py`, and for HTTP in `service/http/inputs.py`.
2. Write its stem in `stems`. `stems/wide.py` is a short example.
3. Write its `Layout` in `inputs`. `inputs/vectors.py` is a short example.
4. Register the layout in `inputs.choice.LAYOUTS`, under the field's `kind`.
5. Give the field, the layout and the stem their tags in `store/format/tags.py`.

To let it be a table's column too, add it to `inputs.detection` and `inputs.columns`.
"""
