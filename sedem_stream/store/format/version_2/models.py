"""Building today's learners and published snapshots from those of format 2."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Ints, SampleIds, take, to_device
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner import learner, snapshot
from sedem_stream.learner.drift.monitor import DriftMonitor, WarningWindow
from sedem_stream.learner.evaluation.held_out import HeldOutPredictions
from sedem_stream.learner.evaluation.prequential import Prequential
from sedem_stream.learner.evaluation.status import StatusInputs
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE, blank_ids
from sedem_stream.learner.inference.fitting import Basis, FitInputs, LazyFit
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.inference.priors import Census, prior_in_force
from sedem_stream.learner.mixture import Mixture
from sedem_stream.learner.pipeline import Pipeline
from sedem_stream.learner.samples.queries import Queries, fingerprints_of, mix_bits
from sedem_stream.learner.samples.store import SampleStore
from sedem_stream.learner.selectors.linear import LinearSelector
from sedem_stream.learner.sources.names import LabelNames
from sedem_stream.learner.sources.points import has_cells
from sedem_stream.learner.sources.router import Router
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.learner.training.buffer import Buffer
from sedem_stream.learner.training.trainer import Trainer
from sedem_stream.settings import Settings
from sedem_stream.store.format.version_2.codes import CodeDecoder, DecodedSamples
from sedem_stream.store.format.version_2.parts import experts_read_cells, with_plain_networks


def learner_state(state: list[Any]) -> learner.State:
    settings, seen, vocabulary, stored = state
    return settings, seen, vocabulary, stored and _pipeline(stored, vocabulary.counts)


def snapshot_state(state: list[Any]) -> snapshot.State:
    settings, progress, stored = state
    kept = ("samples_seen", "labels", "counts", "buffer_size", "signal", "losses", "misfits")
    fields = {key: value for key, value in vars(progress).items() if key in (*kept, "displaced")}
    statistics = StatusInputs(events=progress.history, **fields)
    if stored is None:
        return settings, statistics, None

    encoder = stored.encoder
    router = stored.committed.router
    indexes = getattr(stored.committed, "indexes", ())
    if not indexes:
        # The snapshot has no sample to fit anything on.
        settings = replace(settings, memory_size=0)
    gatherer = _SampleGatherer(encoder, router.table)
    for index in indexes:
        gatherer.add_memory(index.memory)
    samples = gatherer.store.samples
    census = _census(progress.counts)
    router = Router(with_plain_networks(router.table, encoder, settings), router.scorer)
    fit = None
    if indexes:
        basis = Basis(router, encoder, census, len(samples), len(samples))
        names = LabelNames(progress.labels, stored.schema.texts)
        prior = prior_in_force(settings, stored.schema)
        fit = LazyFit(FitInputs(basis, samples, names, settings, prior))
    prequential = _prequential(settings, progress.record)
    model = InferenceModel(
        settings, stored.schema, encoder, router, census, samples, len(samples), fit, prequential
    )
    return settings, statistics, model


class _SampleGatherer:
    """A sample store that is being filled from each place in which format 2 had samples."""

    def __init__(self, encoder: Encoder, table: ComponentTable) -> None:
        network: Any = table.newest.network
        self.codes = CodeDecoder(encoder, network.columns if experts_read_cells(table) else 0)
        self.store = SampleStore.blank(encoder)
        self._encoder = encoder
        self._table = table

    def add_memory(self, memory: Any, exact: Tensor | None = None) -> Ints:
        """Add the memory's samples, and return their serials.

        A sample that is among the rows of `exact` takes its features from there.
        """
        decoded = self.codes.from_codes(memory.codes)
        if exact is not None:
            matches = self.codes.rows_among(exact, memory.codes)
            exact_rows = np.flatnonzero(matches != NONE)
            memory_rows = matches[exact_rows]
            features = self.codes.from_features(take(exact, exact_rows)).features
            decoded.features[to_device(memory_rows, features.device)] = features
            decoded.is_approximate[memory_rows] = False
        labels = self._table.labels[memory.components]
        return self._add(decoded, labels, memory.components, memory.ids)

    def add_learned(self, features: Tensor, components: Ints) -> Ints:
        decoded = self.codes.from_features(features)
        labels = self._table.labels[components]
        return self._add(decoded, labels, components, blank_ids(len(labels)))

    def add_unlearned(self, features: Tensor, label: int, ids: SampleIds | None = None) -> Ints:
        labels = np.full(len(features), label)
        components = np.full(len(features), NONE)
        ids = blank_ids(len(features)) if ids is None else ids
        return self._add(self.codes.from_features(features), labels, components, ids)

    def _add(self, decoded: DecodedSamples, labels: Ints, components: Ints, ids: SampleIds) -> Ints:
        features, cells, is_approximate = decoded
        rows = Rows(labels, ids=ids)
        fingerprints = fingerprints_of(self._encoder, features, cells, rows.wording)
        if self._encoder.is_table:
            # Rows whose cells were not kept must not pass for copies of each other.
            serials = self.store.next_serial + np.arange(len(labels))
            distinct = mix_bits(serials.astype(np.uint64)).view(np.int64)
            fingerprints = np.where(has_cells(cells), fingerprints, distinct)
        serials = self.store.add(rows, Queries(features, cells, fingerprints, rows.wording))
        self.store.update(serials, components=components, is_approximate=is_approximate)
        return serials


def _pipeline(stored: Any, counts: dict[int, int]) -> Pipeline:
    batcher = stored.intake
    encoder = batcher.encoder
    old = stored.mixture
    settings = old.settings
    table = old.roster
    gatherer = _SampleGatherer(encoder, table)
    if batcher.waiting and batcher.waiting.features is not None:
        features = gatherer.codes.from_features(batcher.waiting.features).features
        batcher.waiting = replace(batcher.waiting, features=features)

    # The oldest come first, since the prior `recent` reads the end of the store.
    probes = {
        component: gatherer.add_unlearned(features, int(table.labels[component]))
        for component, features in stored.examiner.probes.held.items()
    }
    buffered = _add_buffer_and_memory(gatherer, old.trainer.buffer, getattr(old, "memory", None))
    drift = _drift_monitor(stored.drift, gatherer, table)

    if isinstance(old.selector, LinearSelector):
        old.selector.adapt_to(encoder)
    mixture = Mixture(
        settings,
        with_plain_networks(table, encoder, settings),
        old.selector,
        _trainer(old.trainer, buffered),
        gatherer.store,
        old.history,
        old.now,
        old.signal,
        old.signal_at,
        old.selector_loss,
    )
    if experts_read_cells(table):
        _restart_training(mixture)
    for component, serials in probes.items():
        mixture.learn_at_once(serials, component)

    census = _census(counts)
    if batcher.waiting:
        census = census.without(batcher.waiting.labels)
    prequential = _prequential(settings, stored.examiner.record)
    optional = {"misfit": stored.misfit} if hasattr(stored, "misfit") else {}
    return Pipeline(batcher, mixture, prequential, census, None, drift, stored.calm, **optional)


def _add_buffer_and_memory(gatherer: _SampleGatherer, buffer: Any, memory: Any) -> Ints:
    """Store each sample once, and return the serial of each of the buffer's.

    Edits reached the memory and not the buffer, so one that the memory lacks gets NONE.
    """
    features = take(buffer.features, buffer.places)
    if memory is None:
        return gatherer.add_learned(features, buffer.components)
    remembered = gatherer.add_memory(memory, features)
    memory_rows = gatherer.codes.rows_among(features, memory.codes)
    # NONE is -1, and so picks the NONE that is appended.
    return np.append(remembered, NONE)[memory_rows]


def _trainer(stored: Any, serials: Ints) -> Trainer:
    old = stored.buffer
    is_kept = serials != NONE
    columns = (each[is_kept] for each in (old.places, serials, old.surprise, old.lottery))
    buffer = Buffer(old.capacity, old.inherited, *columns)
    return Trainer(stored.settings, stored.generator, buffer, stored.optimizer, stored.loss)


def _restart_training(mixture: Mixture) -> None:
    """Fill the buffer again with the same samples, for the newest expert's new network."""
    old = mixture.trainer
    expert = mixture.table.newest
    mixture.trainer = Trainer.of(expert, mixture.settings, old.generator)
    buffer = mixture.trainer.buffer
    buffer.store = mixture.store
    if len(old.buffer):
        samples = Activations(mixture.store.features_of(old.buffer.serials))
        expert.inherited_features(samples)
        buffer.add(samples, old.buffer.serials, old.buffer.frozen_loss, old.buffer.random_keys)


def _drift_monitor(stored: Any, gatherer: _SampleGatherer, table: ComponentTable) -> DriftMonitor:
    """Store the samples that windows hold back. A window that holds none back starts again."""
    windows = {}
    for label, old in stored.inquiries.items():
        window = WarningWindow(old.began, getattr(old, "holds_back", False))
        windows[label] = window
        if old.features and (window.holds_back or label not in table.known_labels):
            ids = np.array(old.ids, object) if hasattr(old, "ids") else None
            window.serials = gatherer.add_unlearned(torch.stack(old.features), label, ids).tolist()
    return DriftMonitor(stored.alarms, windows, stored.confirmed, stored.steps)


def _census(counts: dict[int, int]) -> Census:
    """Take every label to have come as late as it can have, which keeps its prior near equal."""
    by_id = np.zeros(max(counts, default=-1) + 1, np.int64)
    by_id[list(counts)] = list(counts.values())
    return Census(by_id, by_id.sum() - by_id)


def _prequential(settings: Settings, record: Any) -> Prequential | None:
    """Keep the record of the latest answers. Their confidences were not stored."""
    prequential = Prequential.of(settings)
    old = record.recent
    if prequential is None or old is None:
        return prequential
    serials = np.zeros_like(old.truths)
    confidences = np.zeros_like(old.novelty)
    trials = HeldOutPredictions(serials, old.truths, old.served, confidences, old.novelty)
    return replace(prequential, held_out=trials)
