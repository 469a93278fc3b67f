"""What is stored: a tag for each class, and a key for each of its attributes.

Tags and keys never change, so code can be renamed freely: only the right-hand sides follow it. A
class is rebuilt by its constructor, so a new key needs a default. Any other change, or a change to
what a stem computes, needs a new format version and an upgrade.
"""

from typing import NamedTuple

from sedem_client import batch
from sedem_stream import settings
from sedem_stream.features import inputs
from sedem_stream.features.inputs import columns, counts, images, labels, tables, texts, vectors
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
)
from sedem_stream.features.stems import images as image_stems
from sedem_stream.learner import events, mixture, pipeline
from sedem_stream.learner.drift import monitor
from sedem_stream.learner.evaluation import evaluator, probes, status
from sedem_stream.learner.experts import blend, column_network, components, expert, networks
from sedem_stream.learner.inference import (
    calibration,
    ensemble,
    model,
    reliability,
    router,
    weighting,
)
from sedem_stream.learner.memory import codes, neighbours, recent, samples
from sedem_stream.learner.selectors import (
    centres,
    covariance,
    decoders,
    fieldwise,
    linear,
    loadings,
    neural,
    sums,
)
from sedem_stream.learner.stream import batcher, rows
from sedem_stream.learner.training import buffer, optimizer, replay, trainer
from sedem_stream.store import changes


class Record(NamedTuple):
    kind: type
    attributes: dict[str, str]
    """By key."""


def _record(kind: type, keys: str = "", /, **renamed: str) -> Record:
    """Each of `keys` is its attribute's name, and `renamed` gives the others' attributes."""
    return Record(kind, {key: key for key in keys.split()} | renamed)


RECORDS = {
    # The log
    "Start": _record(changes.Start, "settings schema"),
    "Restore": _record(changes.Restore, "position"),
    "Learn": _record(changes.Learn, "samples labels ids numbers"),
    "Amend": _record(changes.Amend, "numbers ids labels into samples"),
    "Forget": _record(changes.Forget, "label erase"),
    "Rename": _record(changes.Rename, "label new_label"),
    "Batch": _record(batch.Batch, "fields"),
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
        diversity_threshold signal_interval first_expert_samples expert_patience probe_capacity
        sketch_capacity max_experts max_labels max_looks max_label_length max_vector_width
        max_image_pixels max_batch_values prior memory_size memory_mib resolution text_stem
        ngram_features""",
    ),
    "Vocabulary": _record(labels.Vocabulary, "labels counts next_id"),
    "Model": _record(
        pipeline.Pipeline,
        "mixture drift calm misfit latest",
        intake="batcher",
        examiner="evaluator",
    ),
    "Answerer": _record(
        model.InferenceModel, "schema encoder committed fitted waiting recalibration held is_calm"
    ),
    "Progress": _record(
        status.Statistics,
        """samples_seen labels counts buffer_size signal losses misfits memory_samples memory_bytes
        displaced""",
        record="evaluation",
        history="events",
    ),
    "History": _record(events.EventLog, "latest totals"),
    "Change": _record(events.LoggedEvent, "kind at expert label"),
    # Inputs and stems
    "Schema": _record(inputs.Schema, "fields"),
    "VectorLayout": _record(vectors.VectorLayout, "width names"),
    "ImageLayout": _record(images.ImageLayout, "shape native"),
    "PretrainedLayout": _record(images.PretrainedLayout, "shape native stem size"),
    "TextLayout": _record(texts.TextLayout, "stem"),
    "ColumnLayout": _record(columns.ColumnLayout, "column cells shape"),
    "CountsLayout": _record(counts.CountsLayout, "width"),
    "TableLayout": _record(tables.TableLayout, "columns array_columns"),
    "Intake": _record(
        batcher.StepBatcher, "settings schema encoder fitted_on waiting", early="warmup"
    ),
    "Rows": _record(rows.Rows, "labels inputs features ids table"),
    "Encoder": _record(encoder.Encoder, "fields columns"),
    "FieldEncoder": _record(encoder.FieldEncoder, "scaler stem centre spread shape may_be_missing"),
    "Unchanged": _record(encoder.Unchanged),
    "SentenceStem": _record(sentences.SentenceStem, "name digest check_features"),
    "NgramStem": _record(ngrams.NgramStem, "width"),
    "ColumnScales": _record(scaling.ColumnScaler, "columns centres", departures="deviations"),
    "FourierStem": _record(fourier.FourierStem, "length_scale frequencies seed"),
    "WideStem": _record(wide.WideStem, "centres scales"),
    "MisfitMonitor": _record(misfit.MisfitMonitor, "strikes reported"),
    "Resized": _record(image_stems.Resized, "stem size"),
    "Pixels": _record(image_stems.Pixels),
    "PretrainedStem": _record(pretrained.PretrainedStem, "name digest width check_features"),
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
        "settings selector trainer now signal signal_at selector_loss memory replay",
        roster="table",
        history="events",
    ),
    "Router": _record(router.Router, "scorer", roster="table"),
    "Roster": _record(components.ComponentTable, "experts labels owners"),
    "Expert": _record(expert.Expert, "id born_at network weights parents slots blend samples"),
    "Blend": _record(blend.Blend, "weights information"),
    "Mlp": _record(networks.Mlp, "inputs width"),
    "NormalisedMlp": _record(networks.NormalisedMlp, "inputs width"),
    "Cnn": _record(networks.Cnn, "shape channels head_width"),
    "Trainer": _record(trainer.Trainer, "settings generator buffer optimizer loss"),
    "Buffer": _record(
        buffer.Buffer,
        "capacity features inherited places components",
        surprise="frozen_loss",
        lottery="random_keys",
    ),
    "Adam": _record(optimizer.Adam, "learning_rate moments updates weight_decay"),
    "ColumnNetwork": _record(column_network.ColumnNetwork, "columns width"),
    "Replay": _record(replay.Replay, "student optimizer updates"),
    # The memory
    "Memory": _record(samples.Memory, "codes components random_keys is_mistake is_typical ids"),
    "Index": _record(neighbours.Index, "memory coding weights"),
    "FeatureCoding": _record(codes.FeatureCoding, "features"),
    "CellCoding": _record(codes.CellCoding, "network"),
    "MixedCoding": _record(codes.MixedCoding, "fields widths"),
    "RecentRows": _record(recent.RecentRows, "points labels"),
    "Ensemble": _record(ensemble.Ensemble, "router indexes latest"),
    "Weighting": _record(weighting.Weighting, "weights information prior_weights prior_deviations"),
    # Selectors
    "LinearSelector": _record(linear.LinearSelector, "settings scorer covariance sums refactor_at"),
    "FieldwiseSelector": _record(fieldwise.FieldwiseSelector, "whole fields"),
    "Decoders": _record(decoders.Decoders, "centres factor blocks factored fields"),
    "Centres": _record(centres.Centres, "counts points spreads latest_spread"),
    "Block": _record(loadings.Block, "components ranks penalties loadings offsets members"),
    "PooledCovariance": _record(covariance.PooledCovariance, "scatter count waiting"),
    "Sums": _record(sums.Sums, "mean sketch count waiting folded factored last_seen whitened"),
    "NeuralSelector": _record(neural.NeuralSelector, "settings scorer optimizer"),
    "Vaes": _record(neural.Vaes, "width by_expert"),
    # Drift and evaluation
    "DriftWatch": _record(
        monitor.DriftMonitor, "confirmed steps", alarms="detectors", inquiries="windows"
    ),
    "Alarm": _record(monitor.LabelDetector, "history", strays="shared_shifts"),
    "Inquiry": _record(monitor.WarningWindow, "began features holds_back ids"),
    "Examiner": _record(
        evaluator.Evaluator,
        "probes weighting recent_weighting weighing_due_at",
        record="evaluation",
        audit_at="due_at",
    ),
    "Record": _record(evaluator.Evaluation, "recent probed calibration served curve"),
    "Probes": _record(probes.Probes, "capacity held offered keeps_first first"),
    "Trials": _record(calibration.Trials, "truths answers logits novelty answerable served"),
    "Calibration": _record(
        calibration.Calibration,
        "sharpness power novelties weights recent_weights reliability fields",
    ),
    "Reliability": _record(reliability.Reliability, "confidences is_right weights"),
}
TAGS = {record.kind: tag for tag, record in RECORDS.items()}
# The keys that name a stem, which opening a record would load from the network or from a folder.
STEM_KEYS = {
    "Settings": ("stem", "text_stem"),
    "PretrainedStem": ("name",),
    "SentenceStem": ("name",),
}
