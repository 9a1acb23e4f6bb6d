"""Sampling and its estimates, on made-up populations whose truth is known."""

import numpy as np
import pytest

from scb_dask.listening.estimates import Survey, answers_to_halve
from scb_dask.listening.population import Population
from scb_dask.listening.sampling import chances_of_answers, draw
from scb_dask.listening.tickets import read_ticket, write_ticket


def made_up(count, skill=0.8):
    """A population, each segment's true class, and its recording. The model is right with the chance `skill`."""
    random = np.random.default_rng(0)
    truth = random.choice(3, count, p=[0.8, 0.12, 0.08])
    said = np.where(random.random(count) < skill, truth, random.integers(3, size=count))
    seconds = random.uniform(1, 4, count) * np.where(truth == 1, 2, 1)
    return Population(seconds, 0.85 * np.eye(3)[said] + 0.05, np.arange(count)), truth, np.arange(count) // 30


def test_a_sample_favours_rare_classes_and_spreads_over_recordings_in_no_telling_order():
    population, _, recordings = made_up(900)
    drawn = list(draw(population, [recordings], 120, 0, {}, []))
    is_rare = population.probabilities.argmax(axis=1) > 0
    assert len(set(drawn)) == 120 and len(set(recordings[drawn])) == 30
    assert is_rare[drawn].mean() > 1.5 * is_rare.mean()
    assert abs(np.corrcoef(is_rare[drawn], np.arange(120))[0, 1]) < 0.25
    assert drawn == list(draw(population, [recordings], 120, 0, {}, [])) != list(draw(population, [], 120, 1, {}, []))


@pytest.mark.parametrize(("first_answered", "second_answered"), [(30, 30), (30, 10), (0, 30), (12, 0)])
def test_stated_chances_are_the_real_ones_after_two_rounds_and_part_of_the_answers(first_answered, second_answered):
    population, _, recordings = made_up(100)
    weighted = np.zeros(100)
    for seed in range(200):
        first = draw(population, [recordings], 30, seed, {}, [])
        second = draw(population, [recordings], 30, seed + 1, first, list(first)[:first_answered])
        assert len(first | second) == 60
        answered = [*first.items()][:first_answered] + [*second.items()][:second_answered]
        for segment, chance in chances_of_answers(population, answered).items():
            weighted[segment] += 1 / chance / 200
    # Each segment should stand for itself once, on average. Only those that a first round is sure to take cannot.
    is_rare = population.probabilities.argmax(axis=1) > 0
    assert weighted[~is_rare].mean() == pytest.approx(1, abs=0.04)
    assert not first_answered or weighted[is_rare].mean() == pytest.approx(1, abs=0.08)


def test_tickets_of_other_segments_give_no_chances():
    population, other = made_up(100)[0], made_up(101)[0]
    assert not chances_of_answers(other, draw(population, [], 30, 0, {}, []).items())


def test_a_ticket_survives_letter_case_and_shows_damage():
    ticket = next(iter(draw(made_up(50)[0], [], 5, 0, {}, []).values()))
    text = write_ticket(ticket, "0123456789abcdef")
    assert read_ticket(text.upper()) == read_ticket(text) and read_ticket(text).appeal == ticket.appeal
    assert [read_ticket(entry) for entry in ("", "é", text[:-8], text.replace("0123", "1123"))] == [None] * 4
    assert write_ticket(ticket, "fedcba9876543210")[7:12] != text[7:12]


@pytest.mark.parametrize(("skill", "widest"), [(0.95, 0.85), (0, 2.5)])
def test_intervals_hold_whether_the_model_is_good_or_bad(skill, widest):
    population, truth, recordings = made_up(1500, skill)
    seconds, probabilities = population.seconds, population.probabilities
    # Every tenth segment is no speech, and no share counts it.
    is_speech = np.arange(1500) % 10 > 0
    shares = np.bincount(truth, seconds * is_speech) / (seconds @ is_speech)
    found = []
    for seed in range(150):
        chances = chances_of_answers(population, draw(population, [recordings], 110, seed, {}, []).items())
        heard = list(chances)
        unheard = np.setdiff1d(np.arange(1500), heard)
        survey = Survey(seconds[heard], np.array([*chances.values()]), is_speech[heard], seconds[unheard].sum())
        expected = np.average(probabilities[unheard], axis=0, weights=seconds[unheard])
        found.append([survey.share(truth[heard] == at, probabilities[heard, at], expected[at]) for at in range(3)])
    estimates, lows, highs = np.moveaxis(found, 2, 0)
    assert ((lows <= shares) & (shares <= highs)).mean() >= 0.93
    assert estimates.mean(axis=0) == pytest.approx(shares, abs=0.015)
    assert (highs - lows).mean() < widest * (3.92 * np.sqrt(shares * (1 - shares) / 100)).mean()


def test_halving_takes_three_times_as_many_more_unless_the_archive_runs_out():
    assert [answers_to_halve(100, segments) for segments in (10**9, 300, 100)] == [300, 100, 0]
