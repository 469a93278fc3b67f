"""The requests that only ask. All but `Predict` come as query strings."""

from typing import Annotated

from pydantic import Field

from sedem_stream.runtime import requests
from sedem_stream.runtime.limits import MAX_EXPLAINED, MAX_LISTED, MAX_SEARCH_LENGTH
from sedem_stream.service.http.shapes.base import Count, Id, Many, Shape, Share, documented
from sedem_stream.service.http.shapes.inputs import Inputs

ExplanationCount = Annotated[Count, documented(maximum=MAX_EXPLAINED)]


class Predict(Shape):
    inputs: Inputs
    """The inputs are texts, vectors, images, photos or rows, and are all of one kind."""
    top_k: Annotated[Count, Field(ge=1)] = requests.PredictOptions.top_k
    """List this many of the likeliest labels."""
    false_alarm_rate: Share = requests.PredictOptions.false_alarm_rate
    """Allow this share of familiar inputs to be flagged as unknown."""
    prior: str = ""
    """Use the prior `equal`, `observed` or `recent`. If this is empty, the model uses its own."""
    similar: ExplanationCount = 0
    """List this many of the nearest learned samples."""
    reasons: ExplanationCount = 0
    """For rows, list this many of the columns that weighed most."""
    ids: Many[Id] = Field(default=[])
    """Give one id for each input, to keep the inputs for feedback. This needs full rights."""
    target_accuracy: Share | None = None
    """Defer enough inputs that the other answers agree with the teacher at this rate."""


class StatusQuery(Shape):
    target_accuracy: Share = 0.95
    """Give the confidence threshold above which answers are right this often."""


class ExportQuery(Shape):
    with_encoders: bool = False
    """Add the files of the model's pretrained stems, so that it opens with no cache or network."""


class LimitQuery(Shape):
    limit: Annotated[Count, documented(minimum=1, examples=[MAX_LISTED])] = requests.Listing.limit
    """List at most this many."""


class ListingQuery(LimitQuery):
    inputs: bool = False
    """Also return the stored inputs. This needs full rights."""
    thumbnail: Annotated[int, Field(ge=16, le=1024)] | None = None
    """Return each photo or image as a JPEG of at most this many pixels a side."""


class ReviewQuery(ListingQuery):
    ids: Many[Id] = Field(default=[])
    """List only the inputs that wait under these ids."""


class FilterQuery(Shape):
    label: str | None = None
    """Select only the samples with this label."""
    ids: Many[Id] = Field(default=[])
    """Select only the samples with these ids."""
    numbers: Many[Count] = Field(default=[])
    """Select only the samples with these numbers."""
    source: str | None = None
    """Select only the samples that this source has taught or relabelled."""
    contains: Annotated[str, documented(maxLength=MAX_SEARCH_LENGTH)] = ""
    """Select only the samples whose texts and categories hold each of these words. This needs
    full rights."""
    before: Count | None = None
    """To get the next page, give the number of this page's last sample."""


class SamplesQuery(FilterQuery, ListingQuery):
    pass
