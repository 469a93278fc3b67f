"""Samples with several labels. Each label is one feature being high, whatever the others are."""

import numpy as np

TAGS = ("billing", "login", "urgent", 7)


def tagged(rows, seed=0, tags=TAGS, width=8):
    rng = np.random.default_rng(seed)
    has_tag = rng.random((rows, len(tags))) < 0.3
    x = rng.normal(0, 0.3, (rows, width)) / np.sqrt(width / 8)
    x[:, : len(tags)] += 2 * has_tag
    sets = [[tag for tag, has in zip(tags, row, strict=True) if has] for row in has_tag]
    return x.astype(np.float32), sets


def micro_f1(answers, truths, only=TAGS):
    pairs = [({*a} & {*only}, {*t} & {*only}) for a, t in zip(answers, truths, strict=True)]
    return 2 * sum(len(a & t) for a, t in pairs) / sum(len(a) + len(t) for a, t in pairs)


def without(tag, sets):
    return [[each for each in own if each != tag] for own in sets]
