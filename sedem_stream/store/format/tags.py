"""What is stored: a tag for each class, and a key for each of its attributes.

Tags and keys never change, so code can be renamed freely: only the right-hand sides follow it. A
class is rebuilt by its constructor, so a new key needs a default. Any other change, or a change to
what a stem computes, needs a new format version and an upgrade.
"""

from typing import NamedTuple

from sedem_client import batch
from sedem_stream import settings
from sedem_stream.features import inputs
from sedem_stream.features.inputs import (
    columns,
    counts,
    images,
    labels,
    spelling,
    tables,
    texts,
    vectors,
)
from sedem_stream.features.stems import (
    encoder,
    filters,
    fourier,
    misfit,
    ngrams,
    patches,
    pooling,
    pretrained,
    scaling,
    sentences,
    wide,
    wording,
)
from sedem_stream.features.stems import images as image_stems
from sedem_stream.learner import events, mixture, pipeline
from sedem_stream.learner.deferral import track_record
from sedem_stream.learner.drift import monitor
from sedem_stream.learner.evaluation import held_out, prequential, status
from sedem_stream.learner.experts import components, expert, networks
from sedem_stream.learner.inference import calibration, combiner, ensemble, fitting, model, priors
from sedem_stream.learner.samples import samples, store
from sedem_stream.learner.selectors import (
    centres,
    covariance,
    linear,
    linear_scorer,
    loadings,
    neural,
    sums,
)
from sedem_stream.learner.sources import kernel, local_kernel, names, points, router, trees
from sedem_stream.learner.stream import batcher, rows
from sedem_stream.learner.training import buffer, optimizer, trainer
from sedem_stream.store import changes


class StoredClass(NamedTuple):
    kind: type
    attributes: dict[str, str]
    """The name of the attribute that each stored key stands for."""


def _record(kind: type, keys: str = "", /, **renamed: str) -> StoredClass:
    """Describe a stored class. `keys` lists the keys that are also their attributes' names.

    Each keyword gives a further key, with the name that its attribute has now.
    """
    return StoredClass(kind, {key: key for key in keys.split()} | renamed)


RECORDS = {
    # The log
    "Start": _record(changes.Start, "settings schema"),
    "Restore": _record(changes.Restore, "position edits"),
    "Learn": _record(changes.Learn, "samples labels ids numbers corrections dormant is_revival"),
    "Amend": _record(changes.Amend, "numbers ids labels into samples"),
    "Forget": _record(changes.Forget, "label erase"),
    "Rename": _record(changes.Rename, "label new_label"),
    "Void": _record(changes.Void),
    "Batch": _record(batch.Batch, "fields reading late_columns"),
    "Array": _record(batch.Array, "values columns"),
    "Photos": _record(batch.Photos, "files"),
    "Table": _record(batch.Table, "columns numbers codes categories contents"),
    "Texts": _record(batch.Texts, "texts"),
    "Embeddings": _record(batch.Embeddings, "stem values"),
    # A learner, and a snapshot of one
    "Settings": _record(
        settings.Settings,
        """seed step_size longest_step stem warmup wide_vector fourier_features network hidden_units
        mask_parents mask_head_start head_loss learning_rate minibatch updates_per_step final_passes
        selector latents ridge direction_weight buffer_capacity selection expansion
        diversity_threshold signal_interval first_expert_samples expert_patience
        sketch_capacity max_experts max_labels max_looks max_label_length max_vector_width
        max_image_pixels max_batch_values prior memory_size memory_mib resolution text_stem
        ngram_features preprocessing kernel_block tree_rounds preset overrides late_columns
        multi_label""",
    ),
    "Vocabulary": _record(labels.Vocabulary, "labels counts next_id"),
    "Model": _record(
        pipeline.Pipeline,
        "mixture prequential census basis drift misfit",
        intake="batcher",
        calm="calm_samples",
    ),
    "Answerer": _record(
        model.InferenceModel,
        """settings schema encoder census samples next_serial fit prequential waiting is_settled
        intercepts knows_foreign waiting_fingerprints""",
        committed="trained_router",
        stepped="same_router_as",
    ),
    "Progress": _record(
        status.StatusInputs,
        "samples_seen labels counts buffer_size signal losses misfits displaced track_record",
        history="events",
    ),
    "History": _record(events.EventLog, "latest totals"),
    "Change": _record(events.LoggedEvent, "kind at expert label"),
    # Inputs and stems
    "Schema": _record(inputs.Schema, "fields reading unnamed"),
    "VectorLayout": _record(vectors.VectorLayout, "width names"),
    "ImageLayout": _record(images.ImageLayout, "shape native keeps_contrast"),
    "PretrainedLayout": _record(images.PretrainedLayout, "shape native stem size keeps_contrast"),
    "TextLayout": _record(texts.TextLayout, "stem reads_whole"),
    "ColumnLayout": _record(columns.ColumnLayout, "column cells shape"),
    "CountsLayout": _record(counts.CountsLayout, "width"),
    "Spelling": _record(spelling.Spelling, "numbers codes words"),
    "TableLayout": _record(tables.TableLayout, "columns array_columns spelling unread"),
    "Intake": _record(
        batcher.StepBatcher, "settings schema encoder fitted_on waiting", early="warmup"
    ),
    "Rows": _record(rows.Rows, "labels inputs features ids table is_correction wording label_sets"),
    "Encoder": _record(encoder.Encoder, "fields"),
    "FieldEncoder": _record(encoder.FieldEncoder, "scaler stem centre spread shape may_be_missing"),
    "Unchanged": _record(encoder.Unchanged),
    "SentenceStem": _record(sentences.SentenceStem, "name digest check_features commit prompt"),
    "Wording": _record(wording.Wording, "ngrams is_foreign"),
    "NgramStem": _record(ngrams.NgramStem, "width"),
    "ColumnScales": _record(scaling.ColumnScaler, "columns centres", departures="deviations"),
    "FourierStem": _record(fourier.FourierStem, "length_scale frequencies seed"),
    "WideStem": _record(wide.WideStem, "centres scales"),
    "MisfitMonitor": _record(misfit.MisfitMonitor, "strikes reported"),
    "Resized": _record(image_stems.Resized, "stem size"),
    "Pixels": _record(image_stems.Pixels),
    "PretrainedStem": _record(
        pretrained.PretrainedStem, "name digest width check_features commit reads_bgr"
    ),
    "MirroredStem": _record(patches.MirroredStem, "stem"),
    "PatchStem": _record(
        patches.PatchStem, "edges to_map edge_grid to_parts parts part_grid colour_grid"
    ),
    "FilterBank": _record(filters.FilterBank, "weights bias centred energy_floor"),
    "Pooling": _record(pooling.Pooling, "down across"),
    "Projection": _record(pooling.Projection, "axes offset"),
    # Experts and their training
    "Mixture": _record(
        mixture.Mixture,
        "settings selector trainer signal signal_at selector_loss store",
        roster="table",
        history="events",
        now="samples_before_step",
    ),
    "Router": _record(router.Router, "scorer", roster="table"),
    "Roster": _record(components.ComponentTable, "experts labels owners"),
    "Expert": _record(expert.Expert, "id born_at network weights parents slots samples"),
    "Mlp": _record(networks.Mlp, "inputs width"),
    "NormalisedMlp": _record(networks.NormalisedMlp, "inputs width"),
    "Cnn": _record(networks.Cnn, "shape channels head_width"),
    "Trainer": _record(trainer.Trainer, "settings generator buffer optimizer loss"),
    "Buffer": _record(
        buffer.Buffer,
        "capacity inherited serials",
        surprise="frozen_loss",
        lottery="random_keys",
        places="cache_rows",
    ),
    "Adam": _record(optimizer.Adam, "learning_rate moments updates"),
    # The samples, and what is fitted on them
    "SampleStore": _record(store.SampleStore, "samples next_serial full_at"),
    "Samples": _record(
        samples.Samples,
        """features cells fingerprints serials ids labels components ordinals is_correction
        is_approximate ngrams is_foreign label_sets""",
    ),
    "Census": _record(priors.Census, "counts first_seen"),
    "Basis": _record(
        fitting.Basis, "router encoder census size", at="next_serial", held="held_back"
    ),
    "Fit": _record(
        fitting.Fit, "fitted fingerprints recurring", trials="held_out", at="next_serial"
    ),
    "Fitted": _record(
        ensemble.FittedEnsemble, "sources counts combiner expert_combiner calibration"
    ),
    "LabelCalibration": _record(
        calibration.Calibration, "labels debuts base_logits intercepts thresholds"
    ),
    "Combiner": _record(combiner.Combiner, "weights precision", least="lower_bounds"),
    "KernelRidge": _record(
        kernel.KernelRidge,
        "space labels frequencies points coefficients leave_out ngrams",
        places="point_indices",
    ),
    "LabelNames": _record(names.LabelNames, "labels layouts"),
    "NameSimilarity": _record(names.NameSimilarity, "space labels directions"),
    "LocalKernel": _record(
        local_kernel.LocalKernel,
        "space labels frequencies scale axes centres neighbourhoods",
        honest="held_out",
    ),
    "Neighbourhood": _record(local_kernel.Neighbourhood, "points coefficients"),
    "ColumnPoints": _record(points.ColumnPoints, "scaler importances category_width"),
    "FeaturePoints": _record(points.FeaturePoints, "start centre field"),
    "BoostedTrees": _record(
        trees.BoostedTrees, "inputs labels frequencies models folds is_multi_label"
    ),
    "TreeInputs": _record(trees.TreeInputs, "numeric categorical categories codes has_remainders"),
    # Selectors
    "LinearSelector": _record(
        linear.LinearSelector, "settings scorer covariance sums refactor_at noise_margin"
    ),
    "Decoders": _record(linear_scorer.LinearScorer, "centres factor blocks factored"),
    "Centres": _record(centres.Centres, "counts means spreads latest_spread"),
    "Block": _record(
        loadings.LoadingsBlock,
        "components ranks penalties loadings offsets members scatters samples",
    ),
    "PooledCovariance": _record(covariance.PooledCovariance, "scatter count", waiting="pending"),
    "Sums": _record(
        sums.RunningSums,
        "mean sketch count factored last_seen whitened",
        waiting="pending",
        folded="sketched",
    ),
    "NeuralSelector": _record(neural.NeuralSelector, "settings scorer optimizer"),
    "Vaes": _record(neural.NeuralScorer, "width by_expert"),
    # Drift and evaluation
    "DriftWatch": _record(
        monitor.DriftMonitor, "confirmed steps", alarms="detectors", inquiries="windows"
    ),
    "Alarm": _record(monitor.LabelDetector, "history", strays="shared_shifts"),
    "Inquiry": _record(monitor.WarningWindow, "began holds_back serials", judged="diagnosed"),
    "Prequential": _record(prequential.Prequential, "prior combiner", trials="held_out"),
    "Trials": _record(held_out.HeldOutPredictions, "serials truths answers confidences novelties"),
    "SetTrials": _record(
        held_out.HeldOutSetPredictions,
        "serials truths answers confidences novelties true_sets answered_sets",
    ),
    "TrackRecord": _record(
        track_record.TrackRecord,
        tally="query_counts",
        traffic="queries",
        judged="labelled",
        judged_at="labelled_at",
    ),
    "Traffic": _record(
        track_record.RecentQueries,
        "samples_seen margins confidences decisions answers",
        is_judged="has_teacher_label",
        verdicts="teacher_labels",
    ),
    "Tally": _record(track_record.QueryCounts, "target_accuracy answered deferred"),
    "Judged": _record(track_record.TeacherLabelled, "margins decisions agreed"),
}
TAGS = {record.kind: tag for tag, record in RECORDS.items()}
# These keys name a stem, which unpacking the record would load from the network or a folder.
STEM_KEYS = {
    "Settings": ("stem", "text_stem"),
    "PretrainedStem": ("name",),
    "SentenceStem": ("name",),
}
