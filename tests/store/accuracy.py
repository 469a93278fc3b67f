"""How a stored model's answers are compared with those that it gave when it was stored."""


def mistakes(answers, truths):
    return sum(answer != truth for answer, truth in zip(answers, truths, strict=True))


def assert_about_as_accurate(answers, old_answers, truths):
    """An upgraded model may answer otherwise, but get only one more query in twenty wrong."""
    margin = max(1, len(truths) // 20)
    assert mistakes(answers, truths) <= mistakes(old_answers, truths) + margin
