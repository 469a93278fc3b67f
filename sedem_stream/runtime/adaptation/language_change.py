"""Switching a model from the English encoder to the multilingual one when other languages come."""

import logging
import time
from dataclasses import replace
from weakref import WeakKeyDictionary

from sedem_stream.errors import Refusal
from sedem_stream.features.stems import languages
from sedem_stream.features.stems.sentences import SentenceStem
from sedem_stream.learner import Learner
from sedem_stream.runtime.editing.commit import PendingCommit

log = logging.getLogger(__name__)

# A hub that does not answer holds a write up for 10 seconds, so it is not asked at every one.
RETRY_SECONDS = 300.0

_retry_at = WeakKeyDictionary[Learner, float]()


def plan_rebuild_for_language(learner: Learner, pending: PendingCommit) -> None:
    """Have a write's commit ask for a rebuild, if the model now needs the other encoder.

    Until then, or if its history is not whole, n-grams go on reading the other languages.
    """
    if not learner.needs_multilingual or time.monotonic() < _retry_at.get(learner, 0):
        return
    if not pending.may_change_settings:
        return
    try:
        # The encoder is loaded first, since a rebuild that fails holds up erasures.
        SentenceStem.of(languages.MULTILINGUAL, learner.device)
    except Refusal as refusal:
        _retry_at[learner] = time.monotonic() + RETRY_SECONDS
        log.warning("texts in other languages keep the English encoder for now: %s", refusal)
        return
    pending.change_settings(replace(learner.settings, text_stem=languages.MULTILINGUAL))
