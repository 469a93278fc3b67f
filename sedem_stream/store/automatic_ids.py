"""The ids that a history makes up for samples that come with none."""

AUTOMATIC_ID = "auto:"


def automatic_id(number: int) -> str:
    return f"{AUTOMATIC_ID}{number}"
