"""Every choice that shapes a model. A preset is one set of them."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from sedem_stream.errors import InvalidInput

NGRAMS, NO_TEXT = "ngrams", "none"
AUTO, AUTO_ACCURATE = "auto", "auto-accurate"


@dataclass(frozen=True)
class Settings:
    """The defaults are the `default` preset."""

    seed: int = 0
    step_size: int = 32
    """Samples in a learning step while the stream is changing, however the caller batches them."""
    longest_step: int = 256
    """Steps grow to this while the stream is calm."""

    stem: str = AUTO
    """For images: `patches`, `mirrored`, `pixels`, or a timm or transformers model. `auto` is
    `patches` for small images, and `resnet18` for photos."""
    resolution: int = 0
    """The side at which a pretrained stem or `pixels` reads images. With 0, each has its own."""
    text_stem: str = AUTO
    """A sentence-transformers model, or `ngrams`. `auto` suits the language of the texts. With
    `none`, every string is a category."""
    preprocessing: Literal["full", "basic"] = "full"
    """`basic` reads only the start of a text, markup and all, and keeps an image's contrast as it
    is. Its automatic stems take every text for English, and no image for a photo. Models of
    formats 1 and 2 have it, until they are moved onto a preset."""
    ngram_features: int = 2048
    """The width into which `ngrams` hashes a text, and into which sparse counts are hashed."""
    late_columns: str = "{}"
    """As JSON, what the columns hold that came late, and which are left unread. The model sets it,
    and rebuilds itself."""
    warmup: int = 256
    """The stem is fitted on this many samples, then frozen."""
    wide_vector: int = 128
    """Vectors at least this wide are used as they are; narrower ones get Fourier features."""
    fourier_features: int = 0
    """With 0, from 256 to 1,024 as there are more columns; 1,024 with no memory."""

    prior: Literal["auto", "equal", "observed", "recent"] = "auto"
    """How likely each label is before a query is seen. `auto` follows the stream, and makes up
    for a label's late start. For a table it is `observed`."""
    multi_label: bool = False
    """Whether a sample has any number of labels. A first batch in which one has several sets it."""
    memory_size: int = 12288
    """Samples that the kernel and the trees are fitted on. With 0 the experts answer alone."""
    memory_mib: int = 64
    """A cap on their size."""
    kernel_block: int = 4096
    """The most samples that kernel ridge regression solves at once. With 0 there is no kernel."""
    tree_rounds: int = 200
    """The most rounds of boosting for a table. With 0 there are no trees."""

    network: Literal["mlp", "published"] = "mlp"
    """`published` is the paper's CNN for colour pixels, and its MLP for other inputs."""
    hidden_units: int = 200
    mask_parents: int = 2
    """Frozen experts whose features a new expert reuses through its knowledge mask."""
    mask_head_start: float = 3.0
    """The mask's first logit for the expert's own features; its parents' start at 0."""
    head_loss: Literal["balanced", "published"] = "balanced"
    """`balanced` keeps a head from favouring the labels that are common or recent."""
    learning_rate: float = 3e-4
    minibatch: int = 64
    updates_per_step: int = 1
    final_passes: int = 0
    """Passes over its buffer that an expert makes just before it is frozen."""

    selector: Literal["linear", "neural"] = "linear"
    latents: int = 64
    """Dimensions of a selector VAE's latent space."""
    ridge: float = 0.03
    """Added to the pooled covariance, as a share of its mean diagonal."""
    direction_weight: float = 0.2
    """The share of a component's own variance, beyond the pooled one, that its decoder keeps."""

    buffer_capacity: int = 1000
    """The paper's lambda."""
    selection: Literal["novelty", "published", "oldest", "reservoir", "mir", "cope"] = "novelty"
    """How a full buffer picks the samples to evict."""

    expansion: Literal["novelty", "published"] = "novelty"
    diversity_threshold: float = 0.5
    """The paper's beta: a larger one gives fewer experts."""
    signal_interval: int = 1000
    """Samples between measurements of the expansion signal."""
    first_expert_samples: int = 7500
    """Under `published` expansion, the age at which the first expert is frozen, untested."""
    expert_patience: int = 3000
    """Under `published` expansion, the least age at which a later expert is frozen."""

    sketch_capacity: int = 32768
    """Rows of features kept, over all components, to describe their shapes."""
    max_experts: int = 32
    max_labels: int = 2000
    max_looks: int = 4
    """Components that drift may open for one label."""
    max_label_length: int = 256
    max_vector_width: int = 4096
    """Also the most columns in a table."""
    max_image_pixels: int = 64_000_000
    """In one decoded image."""
    max_batch_values: int = 1 << 28
    """In one batch, once decoded and scaled to the stem's working size."""

    preset: str = dataclasses.field(default="default", compare=False, repr=False)
    """The preset that these settings began from."""
    overrides: tuple[str, ...] = dataclasses.field(default=(), compare=False, repr=False)
    """The settings that the user chose, even where the preset has the same value."""

    def __post_init__(self) -> None:
        for field in CHOICES:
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
        """Give each setting's value by its name."""
        return {field.name: getattr(self, field.name) for field in CHOICES}

    @property
    def keeps_memory(self) -> bool:
        return self.memory_size > 0 and self.selector == "linear"

    @property
    def watches_for_drift(self) -> bool:
        """Drift is judged by components' means, which the paper's neural selector does not have.

        Those of a multi-label model move whenever a sample's other labels do, and prove nothing.
        """
        return self.selector == "linear" and not self.multi_label


CHOICES = [field for field in dataclasses.fields(Settings) if field.compare]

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
    """The settings of a preset, with any of them replaced.

    >>> settings = preset("accurate", seed=7)
    >>> settings.stem, settings.seed
    ('auto-accurate', 7)
    """
    if name not in PRESETS:
        raise InvalidInput(f"unknown preset {name!r}; choose from {', '.join(PRESETS)}")
    if unknown := overrides.keys() - {field.name for field in CHOICES}:
        raise InvalidInput(f"unknown setting {min(unknown)!r}")
    return dataclasses.replace(PRESETS[name], overrides=tuple(sorted(overrides)), **overrides)


def rebased(settings: Settings, name: str, /, **overrides: Any) -> Settings:
    """Move settings onto another preset, if one is named, and keep what the user chose.

    >>> settings = rebased(preset("default", seed=7), "accurate")
    >>> settings.stem, settings.seed
    ('auto-accurate', 7)
    """
    own_preset = PRESETS[settings.preset]
    chosen = {
        key: value
        for key, value in settings.choices.items()
        if key in settings.overrides or value != getattr(own_preset, key)
    }
    if "preprocessing" in (*settings.overrides, *overrides):
        return preset(name or settings.preset, **chosen | overrides)
    # A migration set it, and not the user. So it lasts only until a preset is named.
    chosen.pop("preprocessing", None)
    moved = preset(name or settings.preset, **chosen | overrides)
    return moved if name else dataclasses.replace(moved, preprocessing=settings.preprocessing)
