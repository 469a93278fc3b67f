"""A stored batch's texts, read from its line of JSON alone, which is far quicker than `loads`."""

import json

from sedem_client.batch import INPUT


def texts_in(line: str) -> dict[int, str] | None:
    """Return a batch's texts by their samples' numbers, or None if it has another kind of input.

    A revival has none, since its samples are copies of earlier ones.
    """
    fields = json.loads(line)["tree"]["fields"]
    if fields.get("is_revival"):
        return {}
    batch_fields = fields["samples"]["fields"]["fields"]
    sent = batch_fields["values"][batch_fields["keys"].index(INPUT)]
    if sent["class"] != "Texts":
        return None
    return dict(zip(fields["numbers"], sent["fields"]["texts"], strict=False))
