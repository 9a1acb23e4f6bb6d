"""Speaker normalisation helps speakers of mixed emotions, and leaves the others alone."""

import numpy as np
import pytest
from helpers import REPOSITORY, planted

import scb_dask
from scb_dask import SCBClassifier, ScbError
from scb_dask.corpus.synthetic import utterance
from scb_dask.learners.inputs import Truth
from scb_dask.method import speakers
from scb_dask.method.blocks import InMemory
from scb_dask.method.mix import lean
from scb_dask.method.recipe import Recipe
from scb_dask.method.training import Trainer
from scb_dask.model.file import read_model, save_model
from scb_dask.model.prediction import predict

FIXTURES = REPOSITORY / "tests/fixtures"
CLASSES, WIDTH = 4, 20
RIDGE = {"n": 1, "classifier": "ridge", "oracle": "mean", "top": "all", "gamma": 0.3, "widths": [WIDTH]}


def voices(counts, seed, channel=0.0, speaker_count=40):
    """Speakers with that many clips of each class. `channel` moves them all alike, as another microphone would."""
    random = np.random.default_rng(seed)
    y = np.tile(np.repeat(np.arange(CLASSES), counts), speaker_count)
    who = np.repeat(np.arange(speaker_count), sum(counts))
    offsets = 0.8 * random.normal(size=(speaker_count, WIDTH)) + channel * np.random.default_rng(0).normal(size=WIDTH)
    return 2.5 * np.eye(CLASSES, WIDTH)[y] + offsets[who] + random.normal(size=(len(y), WIDTH)), y, who


@pytest.fixture(scope="module")
def accuracies():
    """In percent, on some speakers: of the plain model, of the normalising one, and of always normalising."""
    X, y, who = voices([8] * 4, seed=1, speaker_count=20)
    plain, normalising = SCBClassifier(**RIDGE).fit(X, y), SCBClassifier(**RIDGE, speaker_norm=True).fit(X, y, who)

    def measure(X, y, who):
        standardised = speakers.SpeakerNormalised(InMemory([X[:, None]]), who).take(np.arange(len(X)))
        found = plain.predict(X), normalising.predict(X, who), normalising.fitted_.classify(standardised).argmax(axis=1)
        return [100 * (labels == y).mean() for labels in found]

    return measure


@pytest.mark.parametrize("channel", [0, 1])
@pytest.mark.parametrize("counts", [(24, 0, 0, 0), (0, 0, 13, 0), (2, 30, 4, 4), (1, 1, 2, 12), (12, 0, 12, 0)])
def test_a_speaker_in_one_or_two_moods_loses_nothing(accuracies, counts, channel):
    plain, normalising, always = accuracies(*voices(counts, 2, channel))
    assert normalising >= plain - 2
    assert channel or always < plain - 5


def test_balanced_speakers_keep_the_gain(accuracies):
    plain, normalising, always = accuracies(*voices([10] * 4, 3))
    assert normalising >= always - 1 > plain + 5


def test_a_speaker_with_few_clips_gets_the_plain_labels(accuracies):
    plain, normalising, always = accuracies(*voices([3, 3, 3, 2], 4))
    assert normalising == plain != always


def test_the_spread_shows_one_mood_where_the_labels_and_the_mean_do_not():
    X, y, who = voices([8] * 4, seed=1, speaker_count=20)
    mix = SCBClassifier(**RIDGE, speaker_norm=True).fit(X, y, who).mix_

    def log_odds(counts):
        clips = voices(counts, 5, speaker_count=1)[0]
        return mix.log_odds_of_usual_mix(mix.rows([(clips - clips.mean(axis=0) + X.mean(axis=0))[:, None]]))

    assert log_odds([10] * 4) > log_odds([40, 0, 0, 0]) + 2


def test_lean_runs_from_the_usual_mix_to_one_class():
    shares = np.array([0.5, 0.25, 0.25])
    found = [lean(np.array(labels), shares) for labels in ([0, 0, 1, 2], [0, 0, 0, 1], [0] * 4, [2] * 4)]
    assert found == [0, 0.5, 1, 1]


def test_no_test_label_reaches_the_blend_even_where_folds_share_speakers():
    X, y, who = planted(n=1, signal=0.7)
    features, is_training = speakers.SpeakerNormalised(InMemory([X[:, None]]), who), np.arange(len(y)) % 4 > 0
    recipe = Recipe(n=1, classifier="ridge", oracle="mean", strength=None, top=None, speaker_norm=True)
    scores = [
        Trainer(features, Truth.of_classes(labels, 3), np.flatnonzero(is_training)).scores(
            [recipe], np.flatnonzero(~is_training)
        )[recipe]
        for labels in (y, np.where(is_training, y, 0))
    ]
    assert np.array_equal(*scores) and (scores[0].argmax(axis=1) == y[~is_training]).mean() > 0.5


@pytest.mark.parametrize("case", ["one speaker", "one feature", "a mood for each speaker", "identical clips"])
def test_odd_training_sets_give_finite_scores(case):
    X, y, who = planted(n=1)
    X = {"one feature": X[:, :1], "identical clips": np.eye(3)[y]}.get(case, X)
    who = {"one speaker": 0 * who, "a mood for each speaker": y}.get(case, who)
    estimator = SCBClassifier(**RIDGE | {"widths": [X.shape[1]]}, speaker_norm=True).fit(X, y, who)
    assert np.isfinite(estimator.decision_function(X, who)).all()


def test_labeling_blends_as_the_estimator_does(normalising, corpus, store, on):
    model = read_model(str(normalising))
    X, y, who, widths, _ = scb_dask.load_features(corpus, store, features="IS09", n=3, overlap=0.4, **on)
    axes = {name: getattr(model.recipe, name) for name in ("classifier", "top", "weighting", "c", "gamma")}
    estimator = SCBClassifier(3, **axes, class_weight="balanced", widths=widths, speaker_norm=True).fit(X, y, who)
    # Generated emotions lie so far apart that no speaker would be in doubt.
    for mix in model.mix, estimator.mix_:
        mix.projection, mix.centres = mix.projection / 20, mix.centres / 20
    # Made-up speakers, from all of one emotion to an even mix.
    random = np.random.default_rng(0)
    chances = [np.where(y == "anger", odds, 1.0) for odds in np.geomspace(1, 30, 60)]
    clips = np.concatenate([random.choice(len(y), 16, replace=False, p=own / own.sum()) for own in chances])
    names = np.repeat(np.arange(60), 16).astype(str)
    table = predict(model, InMemory([np.asarray(X)[clips].reshape(len(clips), 4, -1)]), names)
    assert set(table["normalisation"].astype(str)) >= {speakers.PARTLY, speakers.SKEWED}
    is_plain = table["normalisation"].astype(str) == speakers.SKEWED
    sharpness = np.where(is_plain, model.plain.sharpness, model.normalised.sharpness)[:, None]
    log_odds, scores = np.log(table["unadapted"]) / sharpness, estimator.decision_function(X[clips], names)
    assert np.allclose(log_odds - log_odds[:, :1], scores - scores[:, :1], atol=5e-3)


def test_a_model_of_format_1_normalises_by_its_own_rule():
    shares = np.full(4, 0.25)
    for counts, weight in ([5, 3, 6, 2], 1), ([1, 1, 1, 1], 0), ([30, 2, 1, 0], 0):
        assert speakers.weigh_by_labels_alone(np.repeat(np.arange(4), counts), shares) == weight
    labeler = scb_dask.load_model(FIXTURES / "model-1/joint.scb")
    labels = [label for label in labeler.classes for _ in range(3)]
    sounds = [utterance(label, 1, take) for take, label in enumerate(labels)]
    found = labeler.label(sounds, 16000, speakers=["a"] * len(sounds))
    assert set(found["normalisation"]) == {speakers.USED} and (found["label"] == labels).mean() > 0.7


@pytest.mark.parametrize("part", ["columns", "projection", "centres", "shares", "usual_variance"])
def test_a_mix_that_does_not_fit_its_model_is_refused(part, tmp_path):
    model = read_model(str(FIXTURES / "model-2/joint.scb"))
    sound = getattr(model.mix, part)
    setattr(model.mix, part, {"columns": [model.mix.columns[0] + 1000], "usual_variance": 0.0}.get(part, sound))
    if isinstance(sound, np.ndarray):
        setattr(model.mix, part, sound[:-1])
    save_model(model, path := str(tmp_path / "model.scb"), "train")
    with pytest.raises(ScbError, match="damaged"):
        read_model(path)
