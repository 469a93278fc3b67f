"""How many samples make a step.

A step has a fixed cost, and the model is blind within one. So steps are short while anything is
changing, and lengthen once the stream is calm.
"""

from sedem_stream.device import Ids
from sedem_stream.settings import Settings

# A step is at most this share of the calm before it, so that one step cannot swamp a young label.
SHARE_OF_CALM = 0.5


def step_length(upcoming: Ids, known: Ids, calm: int, settings: Settings) -> int:
    """For a step that starts with the `upcoming` labels, `calm` samples after the last upset.

    Labels past its end have no say, so the way that samples were batched cannot move it.
    """
    # Past the buffer's capacity, a step's samples would be evicted before they were trained on.
    length = min(int(SHARE_OF_CALM * calm), settings.longest_step, settings.buffer_capacity)
    if length <= settings.step_size:
        return settings.step_size
    # A new label ends a long step, and begins a short one.
    labels = upcoming[:length]
    strangers = (known.searchsorted(labels) == known.searchsorted(labels, "right")).nonzero()[0]
    return (int(strangers[0]) or settings.step_size) if len(strangers) else length
