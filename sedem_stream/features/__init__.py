"""From a batch of samples to the feature vectors that the learner reads.

    Batch --Schema.admit--> checked --Schema.read--> a tensor a field --Encoder--> features

`inputs` checks and decodes a batch: a `Schema` holds one `Layout` for each of its fields. `stems`
holds the frozen feature extractors: an `Encoder` holds one stem for each field.

To add a kind of input, such as audio:

1. Add a `Field` that carries it to `sedem_client.batch`. Give it a message in the proto, and run
   `make stubs`.
2. Recognise it in the client's `values.py`. Plain `bytes` are taken for a photo, so it needs a type
   of its own. `store/history/digests.py` must be able to digest that type.
3. Convert it in the client's `encoding.py` and `decoding.py`, and in `service`: `decoding.py`,
   `open_inference.py`, `http/inputs.py` and `http/replies.py`.
4. Write its stem in `stems`. `stems/wide.py` is a short example.
5. Write its `Layout` in `inputs`. `inputs/vectors.py` is a short example.
6. Register the layout in `inputs.choice.LAYOUTS`, under the field's `kind`.
7. Give the field, the layout and the stem their tags in `store/format/tags.py`, and their lines in
   `tests/store/keys.txt`.

To let it be a table's column too, add it to `detection`, `columns`, `declared` and `schema` in
`inputs`.
"""
