"""Which segments to hear, and the chance that each had of being heard.

A segment's chance is proportional to its appeal: its length, times a boost if the model puts it in a rare class.
"""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from scb_dask.listening.population import Population, population_of
from scb_dask.listening.run import Run
from scb_dask.listening.tickets import Round, Ticket

# More would teach the model little else, and widen the intervals where the model is poor.
MOST_BOOST = 3.0
BISECTIONS = 50
# A ticket holds only a checksum of --seed.
MAX_REPLAYED_SEED = 10_000


def appeals(population: Population) -> np.ndarray:
    """In single precision, as tickets hold them."""
    labels = np.nan_to_num(population.probabilities).argmax(axis=1)
    seconds = np.bincount(labels, population.seconds)
    boosts = np.sqrt(seconds.max() / np.maximum(seconds, seconds.max() / MOST_BOOST**2))
    return (population.seconds * boosts[labels]).astype(np.float32)


def draw(
    population: Population,
    groups: Sequence[np.ndarray],
    count: int,
    seed: int,
    listed: Mapping[int, Ticket | None],
    answered: Collection[int],
) -> dict[int, Ticket]:
    """Up to `count` more segments, in random order. They spread over the model's classes, and then over `groups`.

    `listed` are the segments that the table has already. Those that were drawn in the same way are continued.
    """
    appeal = appeals(population)
    population_sum, design = population_checksum(population), zlib.crc32(appeal.tobytes())
    earlier = {segment: ticket.round for segment, ticket in listed.items() if ticket and ticket.round.design == design}
    latest = max(earlier.values(), key=lambda drawn_in: drawn_in.after, default=None)
    before, series = (latest.after, latest.series) if latest else (0.0, zlib.crc32(str(seed).encode()))
    random = np.random.default_rng([seed, len(listed)])

    left = np.setdiff1d(population.members, [*earlier, *answered])
    count = min(count, len(left))
    if not count:
        return {}
    labels = population.probabilities[left].argmax(axis=1)
    left = left[_shuffled_by([labels, *(group[left] for group in groups)], random)]
    after, chances = _raised(appeal[left].astype(float), before, count)
    # Systematic sampling: even steps along the line of chances, from a random start.
    steps = (random.random() + np.arange(count)) * chances.sum() / count
    drawn = np.unique(left[np.searchsorted(np.cumsum(chances), steps, side="right").clip(max=len(left) - 1)])
    this = Round(population_sum, design, series, len(drawn), before, after)
    # After every listed row, also where rows were deleted.
    first_index = max([len(listed), *((ticket.draw_index or 0) + 1 for ticket in listed.values() if ticket)])
    return {
        int(segment): Ticket(this, float(appeal[segment]), draw_index)
        for draw_index, segment in enumerate(random.permutation(drawn).tolist(), first_index)
    }


def list_strata(run: Run) -> list[np.ndarray]:
    """Return the `groups` of `draw`: a code for each row's speaker, and one for its recording."""
    return [pd.factorize(column, use_na_sentinel=False)[0] for _, column in run.segments(["speaker", "uri"]).items()]


def replay_draws(run: Run, tickets: Iterable[Ticket]) -> dict[int, int]:
    """Return `draw_index` by segment for tickets that lack it, as far as repeating their rounds reproduces them."""
    rounds = sorted({ticket.round for ticket in tickets}, key=lambda drawn_in: drawn_in.after)
    seeds = {zlib.crc32(str(seed).encode()): seed for seed in range(MAX_REPLAYED_SEED + 1)}
    population, strata, replayed = population_of(run), list_strata(run), dict[int, Ticket]()
    for drawn_in in rounds:
        drawn = draw(population, strata, drawn_in.size, seeds.get(drawn_in.series, 0), replayed, [])
        if not any(ticket.round.design == drawn_in.design for ticket in drawn.values()):
            break
        replayed |= drawn
    return {segment: index for index, segment in enumerate(replayed)}


def chances_of_answers(population: Population, answered: Iterable[tuple[int, Ticket | None]]) -> dict[int, float]:
    """The chance that each segment had of being drawn and answered, for those that are a sample of this population.

    A round's rows are in random order, so the answered part of a round is a random part of it.
    """
    checksum = population_checksum(population)
    valid = {(segment, ticket) for segment, ticket in answered if ticket and ticket.round.population == checksum}
    if not valid:
        return {}
    # A ticket holds its appeal in one design only, so tables from different models' labels cannot be pooled.
    design, _ = max(Counter(ticket.round.design for _, ticket in valid).items(), key=lambda entry: entry[::-1])
    appeal = {segment: ticket.appeal for segment, ticket in valid if ticket.round.design == design}
    values = np.array(list(appeal.values()))
    by_series: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(len(values)))
    for drawn_in, answers in Counter(ticket.round for _, ticket in valid if ticket.round.design == design).items():
        added = _chance(values, drawn_in.after) - _chance(values, drawn_in.before)
        by_series[drawn_in.series] += added * answers / drawn_in.size
    missed = np.prod([1 - chances.clip(max=1) for chances in by_series.values()], axis=0)
    # A row that was deleted may be drawn again when its chance is already 1, and then stands for itself alone.
    return dict(zip(appeal, np.where(missed < 1, 1 - missed, 1.0).tolist(), strict=True))


def population_checksum(population: Population) -> int:
    """The same for the same segments, whichever model judged them and wherever their files lie."""
    return zlib.crc32(np.sort(population.seconds[population.members].round(3)).tobytes())


def _chance(appeal: np.ndarray, factor: float) -> np.ndarray:
    return np.minimum(appeal * factor, 1)


def _raised(appeal: np.ndarray, before: float, count: int) -> tuple[float, np.ndarray]:
    """The factor at which `count` more are drawn, and each segment's chance in this round, given that it is left."""
    had = _chance(appeal, before)

    def chances(factor: float) -> np.ndarray:
        return np.divide(_chance(appeal, factor) - had, 1 - had, out=np.ones(len(had)), where=had < 1)

    low, high = before, max(before, 1.001 / appeal.min())
    if count == len(appeal):
        return high, np.ones(count)
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if chances(middle).sum() < count else (low, middle)
    return high, chances(high)


def _shuffled_by(keys: Sequence[np.ndarray], random: np.random.Generator) -> np.ndarray:
    """An order that keeps equal keys together, the first key foremost, and is otherwise random."""
    renamed = [random.permutation(key.max() + 1)[key] for key in keys]
    return np.lexsort([random.random(len(keys[0])), *reversed(renamed)])
