"""The optional parts of the install, and the refusal that names one that is missing."""

from importlib.util import find_spec

from sedem_stream.errors import InvalidInput

# The modules that each extra in pyproject.toml brings.
MODULES = {
    "bench": ("matplotlib", "pandas"),
    "heic": ("pillow_heif",),
    "kafka": ("confluent_kafka",),
    "parquet": ("pyarrow",),
    "ray": ("ray",),
    "s3": ("s3fs",),
    "teacher": ("openai",),
}


def has_extra(extra: str) -> bool:
    return all(find_spec(module) for module in MODULES[extra])


def require_extra(extra: str, feature: str) -> None:
    """Refuse to use `feature` without the extra that it needs."""
    if not has_extra(extra):
        raise InvalidInput(
            f"{feature} needs the `{extra}` extra; in a clone, run: pip install '.[{extra}]'"
        )
