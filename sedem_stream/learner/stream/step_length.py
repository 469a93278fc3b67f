"""How many samples make a step.

A step has a fixed cost, and the model learns nothing in the middle of one. So steps are short while
anything is changing, and lengthen once the stream is calm.
"""

from sedem_stream.device import Ints
from sedem_stream.settings import Settings

# A step is at most this share of the calm before it, so that one step cannot swamp a new label.
SHARE_OF_CALM = 0.5


def step_length(upcoming: Ints, known: Ints, calm: int, settings: Settings) -> int:
    """Choose the length of the next step.

    Labels past the step's end have no effect, so the way that samples were batched cannot move it.

    Args:
        upcoming: The labels of the samples that it starts with, as far as they have come.
        known: The labels that have a component, ascending.
        calm: How many samples have come since a label was last new or drifting.
        settings: They give the shortest and the longest step.
    """
    # Past the buffer's capacity, a step's samples would be evicted before they were trained on.
    length = min(int(SHARE_OF_CALM * calm), settings.longest_step, settings.buffer_capacity)
    if length <= settings.step_size:
        return settings.step_size
    labels = upcoming[:length]
    is_new = known.searchsorted(labels, "left") == known.searchsorted(labels, "right")
    if not is_new.any():
        return length
    # A new label ends a long step, and begins a short one.
    first_new = int(is_new.argmax())
    return first_new or settings.step_size
