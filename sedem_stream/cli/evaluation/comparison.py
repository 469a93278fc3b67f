"""Comparing a model with a baseline, on the samples of one file that neither was taught."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

from sedem_client import Prediction, SedemError
from sedem_stream.cli.answers import Answerer
from sedem_stream.cli.evaluation.scoring import Evaluation, Report
from sedem_stream.cli.options.input_file import InputFile
from sedem_stream.cli.options.model_choice import Model, ModelChoice
from sedem_stream.cli.output.notes import note, progress
from sedem_stream.errors import Refusal
from sedem_stream.ingest import SourceBatch


class Comparison:
    """Scores the model into the given `Evaluation`, and the baseline into a second one."""

    def __init__(self, evaluation: Evaluation, baseline: ModelChoice) -> None:
        with _naming_the_baseline():
            self._baseline_model = baseline.open()
            status = self._baseline_model.status()
        self._evaluation = evaluation
        self._baseline = Evaluation(status, None, with_taught=evaluation.with_taught)
        self._gained = 0
        """The samples that only the model answers rightly."""
        self._lost = 0
        """The samples that only the baseline answers rightly."""

    def run(self, model: Model, file: InputFile, prior: str | None) -> None:
        """Score both. The file is read once for each, since they may take different columns."""
        evaluation = self._evaluation
        baseline = self._baseline
        with ExitStack() as stack:
            source = stack.enter_context(file.open(evaluation.status))
            with _naming_the_baseline():
                baseline_source = stack.enter_context(file.open(baseline.status))
            advance = stack.enter_context(progress("Comparing", source))
            answerer = Answerer(
                model, evaluation.status, source, prior=prior, top_k=evaluation.top_k
            )
            baseline_answerer = Answerer(
                self._baseline_model,
                baseline.status,
                baseline_source,
                role="baseline",
                prior=prior,
                top_k=baseline.top_k,
            )
            for batch, baseline_batch in aligned(answerer.batches(), baseline_answerer.batches()):
                answers = answerer.answer(batch)
                with _naming_the_baseline():
                    baseline_answers = baseline_answerer.answer(baseline_batch)
                self._add(batch, answers, baseline_batch, baseline_answers)
                advance(len(batch))
        evaluation.finish(answerer)
        baseline.finish(baseline_answerer)
        self._require_fair_test()
        if baseline.is_unchecked:
            note("the baseline keeps too few of its samples to tell whether it was taught these")

    def report(self) -> Report:
        """Return the baseline's figures, and the counts of the samples on which the two differ."""
        changes = {
            "gained": self._gained,
            "lost": self._lost,
            "p_value": mcnemar_p_value(self._gained, self._lost),
        }
        return {"baseline": self._baseline.report(), "comparison": changes}

    def _add(
        self,
        batch: SourceBatch,
        answers: Prediction,
        baseline_batch: SourceBatch,
        baseline_answers: Prediction,
    ) -> None:
        is_right = self._evaluation.add(batch.labels, answers, baseline_answers.taught)
        was_right = self._baseline.add(baseline_batch.labels, baseline_answers, answers.taught)
        self._gained += int((is_right & ~was_right).sum())
        self._lost += int((was_right & ~is_right).sum())

    def _require_fair_test(self) -> None:
        if not self._evaluation.confusion.samples:
            raise Refusal("every sample was taught to one of the two, so none can compare them")
        if cause := self._evaluation.why_unscored:
            raise Refusal(f"{cause} So this file cannot compare it with another.")
        if cause := self._baseline.why_unscored:
            raise Refusal(f"the baseline: {cause} So this file cannot compare it with another.")


def aligned(
    left_batches: Iterable[SourceBatch], right_batches: Iterable[SourceBatch]
) -> Iterator[tuple[SourceBatch, SourceBatch]]:
    """Split the batches of two readings of one file so that each pair holds the same rows."""
    lefts = iter(left_batches)
    rights = iter(right_batches)
    left = next(lefts, None)
    right = next(rights, None)
    while left and right:
        rows = min(len(left), len(right))
        if left.places[:rows] != right.places[:rows]:
            break
        yield left.take(range(rows)), right.take(range(rows))
        left = left.take(range(rows, len(left))) or next(lefts, None)
        right = right.take(range(rows, len(right))) or next(rights, None)
    if unpaired := left or right:
        raise Refusal(
            f"the two models read different rows, at or after {unpaired.places[0]}; "
            "if they were taught with different columns of labels, give --label"
        )


def mcnemar_p_value(gained: int, lost: int) -> float:
    """Return how often equally accurate models would differ as much, by McNemar's exact test."""
    from scipy.special import bdtr  # Its import would slow down every other evaluation.

    one_tail = float(bdtr(min(gained, lost), gained + lost, 0.5))
    return min(2 * one_tail, 1.0)


@contextmanager
def _naming_the_baseline() -> Iterator[None]:
    """Make a refusal say that it concerns the baseline, and not the model."""
    try:
        yield
    except (Refusal, SedemError) as error:
        raise Refusal(f"the baseline: {error}") from error
