"""The fixed rhythm of reference reuse, as it was released. A pass now decides at each step."""

FULL_STEPS = 2
PERIOD = 2


def is_reused(step: int) -> bool:
    return step >= FULL_STEPS and (step - FULL_STEPS + 1) % PERIOD != 0
