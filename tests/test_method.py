import pickle
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from dask_ml.model_selection import GridSearchCV as DaskGridSearchCV
from helpers import planted
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC, SVR
from sklearn.utils.estimator_checks import check_estimator

import scb_dask
from scb_dask import SCBClassifier, ScbError, limits
from scb_dask.features.subclips import grid_cells
from scb_dask.learners.classifiers import LEARNERS
from scb_dask.learners.inputs import Truth
from scb_dask.method import blocks, grid, training
from scb_dask.method.blocks import InMemory
from scb_dask.method.fitted import Query
from scb_dask.method.oracles import ORACLES, Evidence, break_ties
from scb_dask.method.recipe import Recipe
from scb_dask.method.row_layout import as_rows
from scb_dask.model.calibration import fit_sharpness, probabilities
from scb_dask.settings import Method

CLASSES = ["anger", "fear", "happiness", "neutral", "sadness"]
X, Y, SPEAKERS = planted()
TRAIN = SPEAKERS < 8


def decide(oracle, pairs):
    chosen = np.eye(len(CLASSES))[[CLASSES.index(label) for label, _ in pairs]][None]
    strengths = np.broadcast_to(np.array([strength for _, strength in pairs])[None, :, None], chosen.shape)
    return CLASSES[break_ties(ORACLES[oracle](Evidence(chosen, strengths)), np.zeros((1, 1)), 0).argmax()]


def test_the_papers_worked_examples():
    pairs = [("fear", 0.7), ("happiness", 0.4), ("happiness", 0.6)]
    assert (decide("cumulative", pairs), decide("max", pairs)) == ("happiness", "fear")
    assert decide("vote", [("fear", 0.1)] * 3 + [("happiness", 0.9), ("anger", 0.9)]) == "fear"
    assert decide("max", [("happiness", 0.9), ("neutral", 0.5), ("sadness", 0.1)]) == "happiness"


def test_a_label_with_no_strength_beats_one_that_nobody_chose():
    assert decide("max", [("sadness", 0.0)]) == decide("cumulative", [("sadness", 0.0)]) == "sadness"


def test_ties_are_random_from_the_seed_and_independent_of_the_batch():
    support, identities = np.tile([0.4, 0.2, 0.4], (400, 1)), np.arange(400.0)[:, None]
    winners = break_ties(support, identities, 0).argmax(axis=1)
    assert set(winners) == {0, 2} and 0.4 < (winners == 0).mean() < 0.6
    assert np.array_equal(break_ties(support[::7], identities[::7], 0).argmax(axis=1), winners[::7])
    assert not np.array_equal(break_ties(support, identities, 1).argmax(axis=1), winners)


def fitted_parts(y=Y, **options):
    """The sub-clip rows as the learners see them, and the evidence on the test clips."""
    fitted = SCBClassifier(3, **options).fit(X[TRAIN], y[TRAIN]).fitted_
    test = [X[~TRAIN].reshape(-1, 4, 20)]
    rows = fitted.space.rows(test, fitted.space.columns)
    return fitted.space.reference, np.repeat(y[TRAIN], 3), rows, fitted.evidence(Query(fitted.space, test))


@pytest.mark.parametrize("y", [Y, Y % 2], ids=["three classes", "two classes"])
def test_the_svm_is_scikit_learns(y):
    train, labels, test, evidence = fitted_parts(y)
    expected = SVC(C=10, gamma="auto", break_ties=True).fit(train, labels).predict(test)
    assert np.array_equal(evidence.scores.argmax(axis=2).ravel(), expected)


def test_the_forest_is_scikit_learns_on_rounded_rows():
    train, labels, test, evidence = fitted_parts(classifier="rf")
    step = train.std(axis=0) / 3
    twin = RandomForestClassifier(random_state=0).fit((train / step).round() * step, labels)
    assert np.allclose(evidence.scores.reshape(-1, 3), twin.predict_proba(test), atol=0.003)


def test_oracles_share_one_forest(monkeypatch):
    fits, forest = [], LEARNERS["rf"]
    monkeypatch.setitem(LEARNERS, "rf", lambda *given: fits.append(given) or forest(*given))
    by_strength = Recipe(n=3, classifier="rf", c=None, top=None)
    by_votes = replace(by_strength, oracle="vote", strength=None, gamma=None)
    trainer = training.Trainer(InMemory([X.reshape(-1, 4, 20)]), Truth.of_classes(Y, 3), np.flatnonzero(TRAIN))
    assert len(trainer.scores([by_strength, by_votes], np.flatnonzero(~TRAIN))) == 2 and len(fits) == 1


@pytest.mark.parametrize(("name", "twin"), [("nb", GaussianNB()), ("knn", KNeighborsClassifier())])
def test_the_other_sub_classifiers_are_scikit_learns(name, twin):
    train, labels, test, evidence = fitted_parts(classifier=name)
    assert np.allclose(evidence.scores.reshape(-1, 3), twin.fit(train, labels).predict_proba(test), atol=0.003)


def test_kernel_ridge_is_scikit_learns():
    train, labels, test, evidence = fitted_parts(classifier="ridge")
    twin = KernelRidge(alpha=0.3, kernel="rbf").fit(train, np.eye(3)[labels] - 1 / 3)
    assert np.allclose(evidence.scores.reshape(-1, 3), twin.predict(test) + 1 / 3, atol=0.001)


def test_the_svr_is_libsvms_with_a_squared_loss():
    train, labels, test, evidence = fitted_parts(strength="svr")
    # A squared loss is a ridge on the kernel, with no bound on the weights.
    kernel, twin = rbf_kernel(train) + np.eye(len(train)) / 4, SVR(kernel="precomputed", C=1e6)
    expected = [twin.fit(kernel, column).predict(rbf_kernel(test, train)) for column in np.eye(3)[labels].T]
    assert np.allclose(evidence.strengths.reshape(-1, 3), np.column_stack(expected).clip(0, 1), atol=0.02)


def test_emotion_strength_is_svr_times_knn():
    train, labels, test, evidence = fitted_parts(strength="libsvm*knn")
    presence = np.eye(3)[labels]
    by_svr = np.column_stack([SVR(gamma="auto").fit(train, column).predict(test) for column in presence.T])
    expected = by_svr.clip(0, 1) * KNeighborsRegressor().fit(train, presence).predict(test)
    assert np.allclose(evidence.strengths.reshape(-1, 3), expected, atol=0.005)


@pytest.mark.parametrize("strength", ["ann", "linear", "linear*knn*svr"])
def test_other_strengths_are_in_range_and_favour_the_true_class(strength):
    strengths = fitted_parts(strength=strength)[3].strengths
    assert strengths.min() >= 0 and strengths.max() <= 1
    assert (strengths.mean(axis=1).argmax(axis=1) == Y[~TRAIN]).mean() > 0.7


def test_selection_finds_the_planted_features_and_is_pluggable():
    for selector in "gini", "extra-trees", "anova":
        assert SCBClassifier(3, top=3, selector=selector).fit(X, Y).selected_[0].tolist() == [0, 1, 2]
    seen = []
    last = SCBClassifier(3, top=2, selector=lambda rows, labels, seed: seen.append(len(rows)) or np.arange(20))
    assert last.fit(X, Y).selected_[0].tolist() == [18, 19]
    last.set_params(paper_exact=True).fit(X, Y)
    assert seen == [len(X), 3 * len(X)]


def test_the_estimator_runs_under_both_grid_searches(client):
    template, names = clone(SCBClassifier(3, top=10, selector="anova")), np.array(CLASSES)[Y]
    grid, folds = {"classifier": ["svm", "joint"], "oracle": ["max", "vote"]}, GroupKFold(3)
    plain = GridSearchCV(template, grid, cv=folds).fit(X, names, groups=SPEAKERS)
    spread = DaskGridSearchCV(template, grid, cv=folds, iid=False, scheduler=client).fit(X, names, groups=SPEAKERS)
    assert np.allclose(plain.cv_results_["mean_test_score"], spread.cv_results_["mean_test_score"])
    assert plain.best_score_ > 0.8 and set(plain.predict(X)) == set(names)


def test_a_wrong_shape_is_named():
    with pytest.raises(ScbError, match="80 columns"):
        SCBClassifier(5).fit(X, Y)


@pytest.mark.parametrize("classifier", ["svm", "joint"])
def test_the_estimator_keeps_scikit_learns_contract(classifier):
    # With more sub-clips, the row layout rules out the checks' X, which has any number of columns.
    results = check_estimator(SCBClassifier(1, classifier=classifier), on_skip=None, on_fail=None)
    assert len(results) > 50
    assert {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"} == {}


BAD_VALUES = {
    "n": [0, -3, 2.5, None, limits.MOST_SUBCLIPS + 1],
    "classifier": ["smo", None],
    "oracle": ["none", "best", 1],
    "strength": ["svr*", None],
    "top": [-3, 0, 2.5, "most"],
    "selector": ["chi2", None, lambda rows, labels, seed: [1, 2]],
    "weighting": ["gini", None],
    "c": [0, -1, np.nan, np.inf, None],
    "gamma": [0, "scale"],
    "class_weight": ["even", {0: -1}, {7: 2}],
    "speaker_norm": ["perhaps", True],
    "paper_exact": [2],
    "widths": [[], [21], [30, -10], 20],
    "seed": [-1, None, 2**32],
}


@pytest.mark.parametrize("name", SCBClassifier().get_params())
def test_a_bad_parameter_is_refused_by_name(name):
    for value in BAD_VALUES[name]:
        with pytest.raises(ScbError, match=rf"\b{name}\b") as caught:
            SCBClassifier(3, top=5, selector="anova").set_params(**{name: value}).fit(X, Y)
        assert isinstance(caught.value, ValueError)


def test_names_in_any_case_numpy_numbers_and_weights_by_class_are_obeyed():
    kept = (Y > 0) | (SPEAKERS < 2)

    def scores(**options):
        return SCBClassifier(3, classifier="ridge", oracle="mean", **options).fit(X[kept], Y[kept]).decision_function(X)

    plain, balanced = scores(), scores(class_weight="balanced")
    assert not np.allclose(plain, balanced, atol=0.01)
    assert np.array_equal(scores(class_weight="Balanced"), balanced)
    assert np.allclose(scores(class_weight={0: 6}), balanced, atol=1e-4)
    assert np.array_equal(scores(weighting="ANOVA"), scores(weighting="anova"))
    assert np.array_equal(scores(top=np.int64(20), c=np.float32(10), widths=np.array([20])), plain)


@pytest.mark.parametrize(("made_for", "given"), [(1, 5), (2, 5), (3, 5), (5, 2), (3, 1)])
def test_rows_that_were_made_for_another_n_are_refused_though_the_columns_divide(made_for, given):
    rows, y, _ = planted(n=made_for, width=48)
    rows = pickle.loads(pickle.dumps(as_rows([rows.reshape(len(rows), -1, 48)])))[TRAIN]
    with pytest.raises(ScbError, match=f"made for n={made_for}"):
        SCBClassifier(given).fit(rows, y[TRAIN])
    assert SCBClassifier(made_for).fit(rows, y[TRAIN]).widths_ == [48]


@pytest.mark.parametrize(("made_for", "given"), [(2, 5), (3, 5), (5, 2), (3, 1)])
def test_a_plain_array_shows_by_its_values_that_it_was_made_for_another_n(made_for, given):
    random = np.random.default_rng(0)
    subclips = random.normal(size=(len(Y), made_for, 48)) + random.normal(size=(len(Y), 1, 48))
    rows = np.hstack([subclips.mean(axis=1), subclips.reshape(len(Y), -1)])
    with pytest.raises(ScbError, match=f"made for n={made_for}"):
        SCBClassifier(given).fit(rows, Y)
    assert SCBClassifier(made_for).fit(rows, Y).widths_ == [48]


def test_rows_of_several_sets_bring_their_widths():
    block = X.reshape(-1, 4, 20)
    rows = as_rows([block[:, :, :8], block[:, :, 8:]])
    assert [len(kept) for kept in SCBClassifier(3).fit(rows, Y).selected_] == [8, 12]
    assert type(rows.mean()) is np.float32 and type(rows + 1) is np.ndarray


def test_scikit_learn_calibrates_the_estimator():
    folds = list(GroupKFold(4).split(X[TRAIN], groups=SPEAKERS[TRAIN]))
    calibrated = CalibratedClassifierCV(SCBClassifier(3), method="temperature", cv=folds, ensemble=False)
    found = calibrated.fit(X[TRAIN], Y[TRAIN]).predict_proba(X[~TRAIN])
    assert found.max(axis=1).mean() == pytest.approx((found.argmax(axis=1) == Y[~TRAIN]).mean(), abs=0.1)


def test_a_top_that_keeps_every_feature_is_all():
    settings = {"features": "IS09,IS09+IS10", "n": 1, "classifier": "nb", "oracle": "vote", "selector": "gini,anova"}
    recipes = grid.grid(Method.parse(settings | {"top": "700,384,all"}), seed=0)
    kept = grid.distinct(recipes, {"IS09": 384, "IS10": 1582})
    assert [(recipe.top, recipe.selector) for recipe in kept if recipe.features == "IS09"] == [(None, None)]
    assert [recipe.top for recipe in kept if recipe.features != "IS09"] == [700, 700, 384, 384, None]


@pytest.mark.parametrize(
    ("command", "options", "limit"),
    [
        ("search", {"n": range(1, 201)}, limits.MOST_GRID_SUBCLIPS),
        ("extract", {"n": range(1, 201)}, limits.MOST_GRID_SUBCLIPS),
        ("extract", {"n": range(1, 201), "overlap": np.arange(10_000) / 10_000}, limits.MOST_GRID_SUBCLIPS),
        ("search", dict.fromkeys(["c", "gamma", "top"], range(1, 1000)), limits.MOST_CANDIDATES),
    ],
)
def test_a_grid_past_a_limit_is_refused_at_once(few, on, tmp_path, command, options, limit):
    lists = {name: list(values) for name, values in options.items()}
    with pytest.raises(ScbError, match=f"limit is {limit:,}"):
        getattr(scb_dask, command)(few, tmp_path / "out", **lists, **on)
    assert not (tmp_path / "out").exists()


def test_sizes_at_the_limits_are_taken_and_too_many_classes_are_not():
    assert len(grid_cells([14, 140], None)) == 4 and grid_cells([limits.MOST_SUBCLIPS], None)
    y = np.arange(3 * (limits.MOST_CLASSES + 1)) // 3
    with pytest.raises(ScbError, match=f"limit is {limits.MOST_CLASSES}"):
        SCBClassifier(1).fit(y[:, None], y)
    assert SCBClassifier(1, classifier="nb", oracle="vote").fit(y[3:, None], y[3:]).score(y[3:, None], y[3:]) == 1


def test_fits_that_crowd_memory_are_scored_in_turn_with_the_same_result(monkeypatch):
    trainer = training.Trainer(InMemory([X.reshape(-1, 4, 20)]), Truth.of_classes(Y, 3), np.flatnonzero(TRAIN))
    recipes = [grid.recipe(n=3, c=c, oracle=oracle) for c in (1, 10) for oracle in ("max", "vote")]
    together = trainer.scores(recipes, np.flatnonzero(~TRAIN))
    monkeypatch.setattr(training, "HELD_BYTES", 0)
    in_turn = trainer.scores(recipes, np.flatnonzero(~TRAIN))
    assert all(np.array_equal(together[recipe], in_turn[recipe]) for recipe in recipes)


def test_the_joint_model_sees_the_order_of_sub_clips():
    y = np.arange(200) % 2
    blocks = np.random.default_rng(0).normal(size=(200, 3, 4))
    blocks[np.arange(200), 1 + y] += 2
    rows = blocks.reshape(200, -1)
    scores = {
        name: SCBClassifier(2, classifier=name).fit(rows[:140], y[:140]).score(rows[140:], y[140:])
        for name in ("joint", "ridge")
    }
    assert scores["joint"] > 0.95 and scores["ridge"] < 0.7


@pytest.mark.parametrize("classifier", ["svm", "knn", "ridge"])
def test_class_weights_help_a_rare_class(classifier):
    rows, y, _ = planted(speakers=30, signal=0.5)
    kept = (np.arange(len(y)) < 400) & ((y > 0) | (np.arange(len(y)) % 15 == 0))
    found = [
        (SCBClassifier(3, classifier=classifier, oracle="mean", c=0.5, class_weight=weight).fit(rows[kept], y[kept]))
        .predict(rows[400:][y[400:] == 0])
        .tolist()
        .count(0)
        for weight in ("equal", "balanced")
    ]
    assert found[1] > found[0] + 5


def test_speaker_normalisation_removes_a_speakers_offset():
    shifted = X + 6 * np.tile(np.random.default_rng(1).normal(size=(12, 20)), 4)[SPEAKERS]
    plain = SCBClassifier(3).fit(shifted[TRAIN], Y[TRAIN]).predict(shifted[~TRAIN])
    normalised = SCBClassifier(3, speaker_norm=True).fit(shifted[TRAIN], Y[TRAIN], SPEAKERS[TRAIN])
    assert (
        (normalised.predict(shifted[~TRAIN], SPEAKERS[~TRAIN]) == Y[~TRAIN]).mean() > 0.85 > (plain == Y[~TRAIN]).mean()
    )


def test_test_labels_do_not_reach_training():
    features, recipe = InMemory([X.reshape(-1, 4, 20)]), Recipe(n=3, top=5, weighting="anova", class_weight="balanced")
    scores = [
        training.Trainer(features, Truth.of_classes(labels, 3), np.flatnonzero(TRAIN)).scores(
            [recipe], np.flatnonzero(~TRAIN)
        )[recipe]
        for labels in (Y, np.where(TRAIN, Y, 0))
    ]
    assert np.array_equal(*scores)


def test_the_size_of_a_test_part_does_not_put_training_on_the_linear_path(monkeypatch):
    monkeypatch.setattr(training, "KERNEL_LIMIT", 3 * TRAIN.sum())
    monkeypatch.setattr(training, "LANDMARKS", 50)
    trainer = training.Trainer(InMemory([X.reshape(-1, 4, 20)]), Truth.of_classes(Y[TRAIN], 3), np.flatnonzero(TRAIN))
    assert len(trainer.fit(Recipe(n=3)).space.reference) == 3 * TRAIN.sum()


def test_a_class_that_training_lacks_is_never_predicted():
    trainer = training.Trainer(InMemory([X.reshape(-1, 4, 20)]), Truth.of_classes(Y, 3), np.flatnonzero(Y != 1))
    assert set(trainer.scores([Recipe(n=3)], np.arange(len(Y)))[Recipe(n=3)].argmax(axis=1)) == {0, 2}


@pytest.mark.parametrize("classifier", ["svm", "ridge", "joint", "knn", "nb"])
def test_past_the_limit_the_linear_path_takes_over_and_is_nearly_as_good(monkeypatch, classifier):
    rows, y, who = planted(speakers=40)
    exact = SCBClassifier(3, classifier=classifier).fit(rows[who < 30], y[who < 30])
    monkeypatch.setattr(training, "KERNEL_LIMIT", 1000)
    monkeypatch.setattr(training, "LANDMARKS", 400)
    linear = clone(exact).fit(rows[who < 30], y[who < 30])
    assert len(linear.fitted_.space.reference) <= 403 < len(exact.fitted_.space.reference)
    assert linear.score(rows[who >= 30], y[who >= 30]) > exact.score(rows[who >= 30], y[who >= 30]) - 0.05


@pytest.fixture
def few_landmarks(monkeypatch):
    monkeypatch.setattr(training, "KERNEL_LIMIT", 300)
    monkeypatch.setattr(training, "LANDMARKS", 200)


@pytest.mark.usefixtures("few_landmarks")
def test_on_the_linear_path_a_recipe_scores_the_same_alone_in_a_grid_and_as_a_model(monkeypatch):
    monkeypatch.setattr(blocks, "ROWS_AT_ONCE", 50)
    X, y, who = planted(signal=0.5)
    X[(y == 0) | (who % 2 == 0), 5::20] = 3  # Constant within one class, and common in the others.
    features, test = InMemory([X.reshape(len(X), 4, -1)]), np.flatnonzero(who >= 9)
    trainer = training.Trainer(features, Truth.of_classes(y, 3), np.flatnonzero(who < 9))
    axes = product(["svm", "joint", "nb"], [0.3, 1.0], ["equal", "balanced"])
    recipes = [grid.recipe(n=3, classifier=name, gamma=gamma, class_weight=weight) for name, gamma, weight in axes]
    together = trainer.scores(recipes, test)
    for recipe in recipes:
        assert np.array_equal(together[recipe], trainer.scores([recipe], test)[recipe])
        assert np.allclose(together[recipe], trainer.fit(recipe).classify(features.take(test)), rtol=0, atol=1e-9)


@pytest.mark.usefixtures("few_landmarks")
@pytest.mark.parametrize("axes", [{"classifier": "joint"}, {"classifier": "svm", "strength": "svr*ann"}])
def test_on_the_linear_path_a_wide_clip_scores_the_same_in_any_batch(axes):
    y = np.arange(300) % 3
    block = (np.random.default_rng(0).standard_t(4, (300, 4, 1500)) + y[:, None, None] / 10).astype(np.float32)
    trainer = training.Trainer(InMemory([block]), Truth.of_classes(y, 3), np.arange(250))
    fitted = trainer.fit(grid.recipe(n=3, top=300 if "strength" in axes else "all", selector="anova", **axes))
    # Audio from another microphone lies far from the training clips.
    block[275:] += 3
    alone = [fitted.classify([clip[None]])[0] for clip in block[250:]]
    assert fitted.space.step and np.allclose(alone, fitted.classify([block[250:]]), rtol=0, atol=1e-10)


@pytest.mark.usefixtures("few_landmarks")
@pytest.mark.parametrize("classifier", ["joint", "ridge"])
def test_the_linear_path_solves_nystroms_equations_with_each_training_row_once(classifier):
    X, y, who = planted(speakers=20)
    block, clips = X.reshape(len(X), 4, -1), np.flatnonzero(who > 1)
    recipe = grid.recipe(n=3, classifier=classifier, class_weight="equal", c=1.0)
    fitted = training.Trainer(InMemory([block]), Truth.of_classes(y, 3), clips).fit(recipe)
    space, per_clip = fitted.space, recipe.kind.rows_per_clip(3)
    across = space.distances(space.rows([block[clips]], space.columns)).kernel(recipe.gamma)
    assert len(across) > len(space.reference)
    system = across.T @ across + per_clip * space.distances(space.reference).kernel(recipe.gamma)
    values = np.eye(3)[np.repeat(y[clips], per_clip)]
    weights = np.linalg.solve(system + 1e-4 * np.eye(len(system)), across.T @ (values - values.mean(axis=0)))
    assert np.allclose(fitted.classifier.arrays["weights"], weights, atol=1e-6)


def test_calibration_recovers_a_known_temperature():
    random = np.random.default_rng(0)
    scores = random.random((4000, 4))
    labels = (probabilities(scores, 6).cumsum(axis=1) < random.random((4000, 1))).sum(axis=1)
    assert fit_sharpness(scores, labels) == pytest.approx(6, rel=0.1)
