"""A model's settings, and the presets, which are named sets of them."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from sedem_stream.errors import InvalidInput

# These values of `stem` and `text_stem` are not the names of pretrained models.
AUTO = "auto"
AUTO_ACCURATE = "auto-accurate"
NGRAMS = "ngrams"
NO_TEXT = "none"


@dataclass(frozen=True)
class Settings:
    """Every choice that shapes a model. The defaults are the `default` preset.

    Most streams need none but `prior`. A model keeps the settings that it was created with.

    Args:
        seed: Seeds all of the model's randomness. The same seed and samples give the same model.
        step_size: The samples in a learning step while the stream is changing. Steps do not depend
            on how the caller batches its samples.
        longest_step: The samples in a step once the stream is stable. Longer steps are cheaper.

        stem: The frozen feature extractor for images: `patches`, `mirrored`, `pixels`, or the name
            of a timm or transformers model. `auto` is `patches` for small images and `resnet18`
            for photos. `auto-accurate` is `mirrored` and `facebook/dinov2-small`.
        resolution: The side, in pixels, at which a pretrained stem or `pixels` reads images. With
            0, each stem has its own.
        text_stem: The frozen encoder for texts: the name of a sentence-transformers model, or
            `ngrams`. `auto` suits the language of the texts. With `none`, every string is a
            category.
        preprocessing: `basic` reads only the start of a text, markup and all, and leaves an image's
            contrast as it is. Its automatic stems take every text for English, and no image for a
            photo. Models of formats 1 and 2 have it, until they are moved onto a preset.
        ngram_features: The width into which `ngrams` hashes a text, and into which sparse counts
            are hashed.
        late_columns: As JSON, what a table's late columns hold, and which of them are left unread.
            The model sets this itself, when it rebuilds for such a column.
        warmup: The number of samples on which the stem is fitted, before it is frozen.
        wide_vector: Vectors at least this wide are taken for embeddings, and used as they are.
            Narrower ones are read as the rows of a table.
        fourier_features: The number of random Fourier features for a table's row. With 0, it is
            from 256 to 1,024 as there are more columns, and 1,024 for a model with no memory.

        prior: How likely each label is before a query is seen. `equal` takes them all alike,
            `observed` follows their counts, and `recent` suits a time series. `auto` follows the
            counts but makes up for a label's late start; for a table it is `observed`.
        multi_label: Whether a sample may have any number of labels. A first batch in which a
            sample has several sets this.
        memory_size: The most samples that are kept for the kernel and the trees to be fitted on.
            With 0, the routed expert answers alone.
        memory_mib: The most space that those samples may take, in MiB.
        kernel_block: The most samples that kernel ridge regression solves at once. With 0, there is
            no kernel.
        tree_rounds: The most rounds of gradient boosting for a table. With 0, there are no trees.

        network: The architecture of an expert. `published` is the paper's CNN for colour pixels,
            and its MLP for other inputs.
        hidden_units: The width of the hidden layers of an expert's MLP, and of a neural selector.
        mask_parents: How many of the latest frozen experts a new one reuses features from, through
            its knowledge mask.
        mask_head_start: The mask's initial logit for the expert's own features. Those for its
            parents' features start at 0.
        head_loss: `balanced` is the balanced softmax, which keeps a head from favouring the labels
            that are common or recent. `published` is plain cross-entropy.
        learning_rate: Adam's learning rate for an expert's network.
        minibatch: The samples in one gradient update: new ones, filled up from the buffer.
        updates_per_step: The gradient updates that each minibatch of new samples leads to. All but
            the first are on samples from the buffer.
        final_passes: The epochs over its buffer that an expert trains for just before it is frozen.

        selector: The kind of VAE that routes a sample to an expert. `linear` has a closed form.
            `neural` is the paper's, with which there is no memory and no drift detection.
        latents: The dimensions of a selector's latent space. For a linear one, that is the most
            principal directions that a component keeps.
        ridge: What is added to the diagonal of the pooled covariance, as a share of its mean. More
            is added while samples are few.
        direction_weight: The share that a component keeps of its own variance along a principal
            direction, beyond the pooled variance. With 0, all components have one covariance.

        buffer_capacity: The samples in the newest expert's replay buffer. It is the paper's λ.
        selection: How a full buffer evicts samples. `published` keeps those that the frozen experts
            know least, and `novelty` also reserves room for each label. `oldest` evicts the oldest,
            and `reservoir`, `mir` and `cope` are the paper's other ablations.

        expansion: When the diversity test may add an expert. `novelty` tests when a new label or
            cluster arrives, and `published` at intervals.
        diversity_threshold: The least share of the buffer on which the newest expert must differ
            from every frozen one, for another to be added. It is the paper's β. A larger one gives
            fewer experts.
        signal_interval: The samples between two routine measurements of that diversity.
        first_expert_samples: Under `published` expansion, the age in samples at which the first
            expert is frozen, with no test.
        expert_patience: Under `published` expansion, the least age in samples at which a later
            expert is frozen.

        sketch_capacity: The most rows of features that all components' sketches hold together.
            With many labels, each therefore keeps fewer principal directions.
        max_experts: The most experts. At the cap, the most redundant one is retired for a new one.
            Under `published` expansion, none is added.
        max_labels: The most labels. A batch with a further one is refused.
        max_looks: The most components, or clusters, that covariate shift may give one label.
        max_label_length: The most characters in a label, or in a column's name.
        max_vector_width: The most values in a vector, and the most columns in a table.
        max_image_pixels: The most pixels in one decoded image.
        max_batch_values: The most values in one batch, once it is decoded and scaled to the stem's
            working size.

        preset: The name of the preset that these settings began from. `preset()` sets this.
        overrides: The names of the settings that the user chose, even where the preset has the same
            value. `preset()` sets this too.

    Raises:
        InvalidInput: If a value has the wrong type or range, or two settings conflict.

    Example:
        >>> settings = Settings(prior="recent", memory_size=5000)
        >>> settings.keeps_memory
        True
    """

    # Steps
    seed: int = 0
    step_size: int = 32
    longest_step: int = 256

    # Features
    stem: str = AUTO
    resolution: int = 0
    text_stem: str = AUTO
    preprocessing: Literal["full", "basic"] = "full"
    ngram_features: int = 2048
    late_columns: str = "{}"
    warmup: int = 256
    wide_vector: int = 128
    fourier_features: int = 0

    # The answer
    prior: Literal["auto", "equal", "observed", "recent"] = "auto"
    multi_label: bool = False
    memory_size: int = 12288
    memory_mib: int = 64
    kernel_block: int = 4096
    tree_rounds: int = 200

    # Experts
    network: Literal["mlp", "published"] = "mlp"
    hidden_units: int = 200
    mask_parents: int = 2
    mask_head_start: float = 3.0
    head_loss: Literal["balanced", "published"] = "balanced"
    learning_rate: float = 3e-4
    minibatch: int = 64
    updates_per_step: int = 1
    final_passes: int = 0

    # The selector
    selector: Literal["linear", "neural"] = "linear"
    latents: int = 64
    ridge: float = 0.03
    direction_weight: float = 0.2

    # The buffer
    buffer_capacity: int = 1000
    selection: Literal["novelty", "published", "oldest", "reservoir", "mir", "cope"] = "novelty"

    # Expansion
    expansion: Literal["novelty", "published"] = "novelty"
    diversity_threshold: float = 0.5
    signal_interval: int = 1000
    first_expert_samples: int = 7500
    expert_patience: int = 3000

    # Caps
    sketch_capacity: int = 32768
    max_experts: int = 32
    max_labels: int = 2000
    max_looks: int = 4
    max_label_length: int = 256
    max_vector_width: int = 4096
    max_image_pixels: int = 64_000_000
    max_batch_values: int = 1 << 28

    # Where the settings came from, which does not shape the model
    preset: str = dataclasses.field(default="default", compare=False, repr=False)
    overrides: tuple[str, ...] = dataclasses.field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        for field in _CHOICES:
            value = getattr(self, field.name)
            if expected := _unmet_expectation(field.name, field.type, value):
                raise InvalidInput(f"setting {field.name} must be {expected}, not {value!r}")
        if self.prior == "recent" and not self.keeps_memory:
            raise InvalidInput("the prior 'recent' needs a memory, which these settings turn off")
        if self.multi_label and not (self.keeps_memory and self.kernel_block):
            raise InvalidInput("several labels need the kernel, which these settings turn off")
        if self.multi_label and self.prior not in ("auto", "observed"):
            raise InvalidInput(f"several labels need the prior 'observed', not {self.prior!r}")

    @property
    def choices(self) -> dict[str, Any]:
        """Each setting's value by its name, other than `preset` and `overrides`."""
        return {field.name: getattr(self, field.name) for field in _CHOICES}

    @property
    def keeps_memory(self) -> bool:
        """Whether the model keeps samples to fit the kernel and the trees on."""
        return self.memory_size > 0 and self.selector == "linear"

    @property
    def watches_for_drift(self) -> bool:
        """Whether the model detects drift, which it does by its components' means.

        The neural selector has no means. Those of a multi-label model move whenever a sample's
        other labels do, and so prove nothing.
        """
        return self.selector == "linear" and not self.multi_label


_CHOICES = [field for field in dataclasses.fields(Settings) if field.compare]

_MAY_BE_ZERO = {
    "seed",
    "resolution",
    "fourier_features",
    "memory_size",
    "final_passes",
    "mask_parents",
    "kernel_block",
    "tree_rounds",
    "expert_patience",
}


def _unmet_expectation(name: str, kind: Any, value: Any) -> str | None:
    """Describe what a setting of type `kind` must be, or return None if `value` is valid."""
    if get_origin(kind) is Literal:
        return None if value in get_args(kind) else f"one of {', '.join(get_args(kind))}"
    if kind is bool:
        return None if isinstance(value, bool) else "true or false"
    if kind is int:
        least = 0 if name in _MAY_BE_ZERO else 1
        if type(value) is not int or value < least:
            return f"a whole number from {least} up"
        return None if value < 2**63 else "a whole number that fits 64 bits"
    if kind is float:
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        return None if is_number and 0 <= value < math.inf else "a number from 0 up"
    return None if isinstance(value, str) and value else "a name"


PRESETS = {
    "default": Settings(),
    "accurate": Settings(preset="accurate", stem=AUTO_ACCURATE, fourier_features=2048),
    "paper": Settings(
        preset="paper",
        step_size=10,
        longest_step=10,
        stem="pixels",
        prior="equal",
        memory_size=0,
        network="published",
        mask_parents=Settings.max_experts,
        mask_head_start=0.0,
        head_loss="published",
        learning_rate=1e-4,
        final_passes=16,
        selector="neural",
        latents=50,
        buffer_capacity=2000,
        selection="published",
        expansion="published",
        diversity_threshold=0.8,
        signal_interval=200,
    ),
}


def preset(name: str = "default", /, **overrides: Any) -> Settings:
    """Return the settings of a preset, with any of them replaced.

    Args:
        name: `default`; `accurate`, which has larger stems and is slower; or `paper`, which is
            SEDEM as it was published.
        **overrides: Any fields of `Settings`.

    Returns:
        The settings, which remember the preset's name and which of them were overridden.

    Raises:
        InvalidInput: If the preset or a setting is unknown, or a value is not valid.

    Example:
        >>> settings = preset("accurate", seed=7)
        >>> settings.stem, settings.seed
        ('auto-accurate', 7)
    """
    if name not in PRESETS:
        raise InvalidInput(f"unknown preset {name!r}; choose from {', '.join(PRESETS)}")
    if unknown := overrides.keys() - {field.name for field in _CHOICES}:
        raise InvalidInput(f"unknown setting {min(unknown)!r}")
    return dataclasses.replace(PRESETS[name], overrides=tuple(sorted(overrides)), **overrides)


def rebased(settings: Settings, name: str, /, **overrides: Any) -> Settings:
    """Move settings onto another preset, and keep those that the user chose.

    Args:
        settings: A model's present settings.
        name: The new preset's name. With the empty string, the preset stays the same.
        **overrides: Any further settings to replace.

    Example:
        >>> settings = rebased(preset("default", seed=7), "accurate")
        >>> settings.stem, settings.seed
        ('auto-accurate', 7)
    """
    old_preset = PRESETS[settings.preset]
    chosen = {
        key: value
        for key, value in settings.choices.items()
        if key in settings.overrides or value != getattr(old_preset, key)
    }
    chosen |= overrides
    if "preprocessing" in (*settings.overrides, *overrides):
        return preset(name or settings.preset, **chosen)

    # If `preprocessing` differs, a migration set it and not the user. Naming a preset resets it.
    chosen.pop("preprocessing", None)
    if name:
        return preset(name, **chosen)
    moved = preset(settings.preset, **chosen)
    return dataclasses.replace(moved, preprocessing=settings.preprocessing)
