"""A model beside a baseline, on the samples of one file that neither was taught."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from sedem_client import Prediction, SedemError
from sedem_stream.cli.answers import Answerer
from sedem_stream.cli.evaluation import Evaluation
from sedem_stream.cli.files import InputFile, note, progress
from sedem_stream.cli.model_choice import Model, ModelChoice
from sedem_stream.errors import Refusal
from sedem_stream.ingest import SourceBatch


class Comparison:
    """It scores the model into its own `Evaluation`, and the baseline into a second one."""

    def __init__(self, evaluation: Evaluation, baseline: ModelChoice) -> None:
        with _blaming_the_baseline():
            self._baseline_model = baseline.open()
            status = self._baseline_model.status()
        self.evaluation = evaluation
        self.baseline = Evaluation(status, None, with_taught=evaluation.with_taught)
        self.gained = 0
        """The samples that only the model answers rightly."""
        self.lost = 0
        """The samples that only the baseline answers rightly."""

    def run(self, model: Model, file: InputFile, prior: str | None) -> None:
        """Score both. Each reads the file for itself, since they may take other columns."""
        with ExitStack() as stack:
            source = stack.enter_context(file.open(self.evaluation.status))
            with _blaming_the_baseline():
                baseline_source = stack.enter_context(file.open(self.baseline.status))
            advance = stack.enter_context(progress("Comparing", source))
            ours = Answerer(model, source, prior, top_k=self.evaluation.top_k)
            theirs = Answerer(
                self._baseline_model,
                baseline_source,
                prior,
                role="baseline",
                top_k=self.baseline.top_k,
            )
            for batch, baseline_batch in in_step(ours.batches(), theirs.batches()):
                answers = ours.answer(batch)
                with _blaming_the_baseline():
                    baseline_answers = theirs.answer(baseline_batch)
                self._add(batch, answers, baseline_batch, baseline_answers)
                advance(len(batch))
        ours.finish()
        theirs.finish()
        self._require_fair_test()
        if self.baseline.is_unchecked:
            note("the baseline keeps too few of its samples to tell whether it was taught these")

    def report(self) -> dict[str, Any]:
        """Return the baseline's figures, and the counts of the samples on which the two differ."""
        changes = {
            "gained": self.gained,
            "lost": self.lost,
            "p_value": mcnemar_p_value(self.gained, self.lost),
        }
        return {"baseline": self.baseline.report(), "comparison": changes}

    def _add(
        self,
        batch: SourceBatch,
        answers: Prediction,
        baseline_batch: SourceBatch,
        baseline_answers: Prediction,
    ) -> None:
        is_right = self.evaluation.add(batch.labels, answers, baseline_answers.taught)
        was_right = self.baseline.add(baseline_batch.labels, baseline_answers, answers.taught)
        self.gained += int((is_right & ~was_right).sum())
        self.lost += int((was_right & ~is_right).sum())

    def _require_fair_test(self) -> None:
        if not self.evaluation.confusion.samples:
            raise Refusal("every sample was taught to one of the two, so none can compare them")
        if cause := self.evaluation.why_unscored:
            raise Refusal(f"{cause} So this file cannot compare it with another.")
        if cause := self.baseline.why_unscored:
            raise Refusal(f"the baseline: {cause} So this file cannot compare it with another.")


def in_step(
    first: Iterable[SourceBatch], second: Iterable[SourceBatch]
) -> Iterator[tuple[SourceBatch, SourceBatch]]:
    """Cut the batches of two readings of one file so that each pair holds the same rows."""
    firsts, seconds = iter(first), iter(second)
    one, other = next(firsts, None), next(seconds, None)
    while one and other:
        rows = min(len(one), len(other))
        if one.places[:rows] != other.places[:rows]:
            break
        yield one.take(range(rows)), other.take(range(rows))
        one = one.take(range(rows, len(one))) or next(firsts, None)
        other = other.take(range(rows, len(other))) or next(seconds, None)
    if unpaired := one or other:
        raise Refusal(
            f"the two models read different rows, at or after {unpaired.places[0]}; "
            "if they were taught with different columns of labels, give --label"
        )


def mcnemar_p_value(gained: int, lost: int) -> float:
    """Return how often equally accurate models would differ as much, by McNemar's exact test."""
    from scipy.special import bdtr  # Its import would slow down every other evaluation.

    return min(2 * float(bdtr(min(gained, lost), gained + lost, 0.5)), 1.0)


@contextmanager
def _blaming_the_baseline() -> Iterator[None]:
    try:
        yield
    except (Refusal, SedemError) as error:
        raise Refusal(f"the baseline: {error}") from error
