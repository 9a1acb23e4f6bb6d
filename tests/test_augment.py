import numpy as np
import pandas as pd
import pytest
from helpers import LABELS

import scb_dask
from scb_dask import ScbError
from scb_dask.audio import effects
from scb_dask.audio.augment import KINDS, augmentations, augmented
from scb_dask.audio.clip import RATE, Audio, Clip
from scb_dask.audio.decode import read
from scb_dask.cluster.runner import Runner
from scb_dask.corpus.load import load_corpus
from scb_dask.corpus.synthetic import utterance, write_corpus, write_wav
from scb_dask.evaluation.engine import Split
from scb_dask.features.subclips import WHOLE
from scb_dask.method.recipe import Recipe
from scb_dask.model.file import read_model
from scb_dask.settings import CorpusSettings, Search
from scb_dask.store.layout import Store
from scb_dask.workflows.study import prepare

VOICE = utterance("anger", 1, 0)
WHITE = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)
SMALL = {"features": "IS09", "n": 1, "classifier": "ridge", "top": "all"}


def band_power(signal, low, high):
    frequencies = np.fft.rfftfreq(len(signal), 1 / RATE)
    return (
        np.abs(np.fft.rfft(signal * np.hanning(len(signal))))[(frequencies > low) & (frequencies < high)] ** 2
    ).sum()


def test_the_telephone_band_alone_remains():
    heard = effects.telephone(WHITE)
    assert band_power(heard, 400, 3300) == pytest.approx(band_power(WHITE, 400, 3300), rel=0.01)
    for outside in (0, 180), (3800, 8000):
        assert band_power(heard, *outside) < 1e-4 * band_power(WHITE, *outside)


def test_noise_lies_below_the_speech_and_not_below_its_silence():
    tone = np.pad(0.2 * np.sin(np.arange(RATE) / 5), 2 * RATE).astype(np.float32)
    added = effects.with_noise(tone, WHITE, 15, start=77) - tone
    assert 20 * np.log10(0.2 / np.sqrt(2) / added.std()) == pytest.approx(15, abs=0.1)


def test_a_room_adds_its_echo_and_no_delay():
    response = np.zeros(3000)
    response[[500, 2100]] = 1, 0.4
    expected = WHITE + 0.4 * np.pad(WHITE, (1600, 0))[:RATE]
    heard = effects.in_room(WHITE, response)
    assert np.corrcoef(heard, expected)[0, 1] > 0.999 and heard.std() == pytest.approx(WHITE.std())


@pytest.mark.parametrize("name", effects.CODECS)
def test_a_codec_keeps_the_timing_and_the_level(name):
    errors = []
    for bit_rate in effects.CODECS[name].bit_rates:
        heard = effects.through_codec(0.01 * VOICE, name, bit_rate)
        assert 0.7 < np.corrcoef(heard, VOICE)[0, 1] < 0.99999
        assert heard.std() == pytest.approx(0.01 * VOICE.std(), rel=0.25)
        errors.append((heard - 0.01 * VOICE).std())
    assert len(errors) == 1 or errors[0] > errors[-1]
    assert len(effects.through_codec(VOICE[:1600], name)) == 1600


@pytest.mark.parametrize("kinds", [["noise"], ["room"], KINDS])
def test_a_copy_depends_on_its_seed_and_number_alone(kinds):
    def copies(count, seed):
        return [augmented(Audio(VOICE, RATE), each, {}).tobytes() for each in augmentations(kinds, count, seed, {})]

    assert copies(3, 0)[:2] == copies(2, 0)
    assert len({VOICE.tobytes(), *copies(3, 0), *copies(2, 1)}) == 6


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """48 clips of 4 speakers."""
    return write_corpus(tmp_path_factory.mktemp("small"), range(4), 3)


@pytest.fixture(scope="module")
def marked(small):
    """Those clips under random labels, each with two slightly noisy copies."""
    random = np.random.default_rng(0)
    clips = pd.read_csv(small).assign(label=lambda table: random.permutation(table["label"]))
    copies = [clips.assign(file=f"noisy{number}/" + clips["file"], copy_of=clips["file"]) for number in (1, 2)]
    for copy in pd.concat(copies).itertuples():
        signal = read(Clip(str(small.parent / copy.copy_of))).signal
        write_wav(small.parent / copy.file, signal + random.normal(0, 1e-4, len(signal)))
    return pd.concat([clips, *copies], ignore_index=True)


def test_marked_copies_no_longer_lift_a_score_by_clip(marked, small, on, tmp_path):
    options = SMALL | {"store": small.parent / "store.zarr", "audio_root": small.parent, "group_by": "clip"} | on
    leaking = scb_dask.train(marked.drop(columns="copy_of"), tmp_path / "leaking.scb", **options).summary
    honest = scb_dask.train(marked, tmp_path / "honest.scb", **options).summary
    assert leaking["clips"] == 144 and leaking["best"]["accuracy"] > 0.8
    assert honest["clips"] == 48 and honest["best"]["accuracy"] < 0.45
    assert honest["copies"] == {"marked": 96, "augmented": 0, "kinds": []}
    model = read_model(str(tmp_path / "honest.scb"))
    assert len(model.plain.fitted.space.reference) == 144 and len(model.digests) == 48


def dataset_of(table, small, client, **options):
    store = small.parent / "store.zarr"
    settings = Search.parse({"corpus": table, "out": "unused", "audio_root": small.parent, "quiet": True} | options)
    with Runner(settings, client) as runner:
        return prepare(settings, [Recipe("IS09", n=1, speaker_norm=True)], str(store), runner, load_corpus(settings))


def test_a_copy_follows_its_clip_and_moves_no_speakers_statistics(marked, small, client):
    plain = dataset_of(marked[:48], small, client).dataset
    dataset = dataset_of(marked[:60], small, client, augment="noise", copies=1).dataset
    assert dataset.sources.tolist() == [*range(48), *range(12), *range(48)]
    for split in Split(0, (0,)), Split(0, (1, 2)):  # The second is a nested one.
        assert np.array_equal(dataset.test_clips(split), plain.test_clips(split))
        trained_on = dataset.sources[dataset.training_clips(split)]
        assert sorted(trained_on) == sorted(clip for clip in dataset.sources if clip in plain.training_clips(split))
    (normalised,) = dataset.features("IS09", WHOLE, True).take(np.arange(48))
    np.testing.assert_allclose(normalised, plain.features("IS09", WHOLE, True).take(np.arange(48))[0], atol=1e-5)
    (shuffled,) = dataset.features("IS09", WHOLE, False).take(np.array([60, 48, 0]))
    assert np.array_equal(shuffled[2], plain.features("IS09", WHOLE, False).take(np.array([0]))[0][0])
    noisy, nearly_same = np.median(np.abs(shuffled[:2] - shuffled[2]), axis=(1, 2))
    assert 0 < nearly_same < noisy


@pytest.mark.slow
def test_only_the_training_part_has_copies(marked, small, on, tmp_path):
    parts = {"voice00": "train", "voice01": "train", "voice02": "dev", "voice03": "test"}
    table = marked.assign(split=marked["speaker"].map(parts).where(marked["copy_of"].isna(), "train"))
    options = SMALL | {"store": small.parent / "store.zarr", "audio_root": small.parent} | on
    found = scb_dask.search(table, tmp_path, augment="noise", copies=1, baselines="knn", **options).summary
    assert found["clips"] == 24 and found["copies"] == {"marked": 48, "augmented": 24, "kinds": ["noise"]}
    for name, speaker in ("predictions", "voice02"), ("test-predictions", "voice03"):
        scored = pd.read_parquet(tmp_path / f"{name}.parquet")["file"]
        assert set(scored) == set(marked["file"][:48][marked["speaker"][:48] == speaker])


@pytest.mark.slow
def test_a_copy_that_is_missing_or_is_another_clip_is_left_out(marked, small, client):
    first, second = marked["file"][:2]
    (small.parent / "twin.wav").write_bytes((small.parent / second).read_bytes())
    for name, reason in ("twin.wav", "identical to a clip other than its original"), ("gone.wav", "missing"):
        study = dataset_of(pd.concat([marked[:48], pd.DataFrame([{"file": name, "copy_of": first}])]), small, client)
        assert not study.dataset.copies and f"Copies left out: {name} ({reason})." in study.notes


def test_copies_are_stored_by_the_content_of_the_users_folders(few, client, tmp_path):
    def train(folder, **options):
        options |= SMALL | {"noise_folder": tmp_path / folder, "augment": "all", "client": client}
        found = scb_dask.train(few, tmp_path / "model.scb", **options)
        return len(Store(str(tmp_path / "model.store.zarr")).columns()), found.summary["notes"]

    def stamps():
        return {path: path.stat().st_mtime_ns for path in (tmp_path / "model.store.zarr").rglob("*")}

    write_wav(tmp_path / "noise/fan.wav", WHITE)
    (tmp_path / "noise/broken.wav").write_text("no audio")
    columns, notes = train("noise")
    assert columns == 3 and any("broken.wav (not audio)" in note for note in notes)
    before = stamps()
    write_wav(tmp_path / "moved/renamed.wav", WHITE)
    assert train("moved")[0] == 3 and stamps() == before
    write_wav(tmp_path / "moved/renamed.wav", WHITE[::-1])
    assert train("moved", copies=1)[0] == 4
    assert not read_model(str(tmp_path / "model.scb")).sets[0].augmentation


@pytest.mark.slow
def test_augmentation_helps_in_noise_and_works_with_nested_folds(corpus, store, on, tmp_path):
    rows = []
    for label in LABELS:
        for take in range(15):
            noisy = effects.with_noise(effects.telephone(utterance(label, 20 + take, 0)), WHITE, 10, 99 * take)
            write_wav(tmp_path / f"noisy/{label}/{take}.wav", noisy)
            rows.append((f"noisy/{label}/{take}.wav", label))
    test = tmp_path / "noisy.csv"
    pd.DataFrame(rows, columns=["file", "label"]).to_csv(test, index=False)
    options = SMALL | {"store": store, "n": [1, 3], "overlap": 0.4, "nested": True} | on
    plain = scb_dask.search(corpus, tmp_path / "plain", **options).summary
    robust = scb_dask.search(corpus, tmp_path / "robust", augment="noise,telephone", **options).summary
    assert robust["clips"] == plain["clips"] and robust["estimate"]["method"] == "nested cross-validation"

    def accuracy(name):
        labels = scb_dask.label(tmp_path / name / "model.scb", test, tmp_path / f"{name}.csv", **on).table["label"]
        return np.mean(labels == [label for _, label in rows])

    assert accuracy("robust") > accuracy("plain") + 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"copies": 3}, "--augment"),
        ({"augment": "wind"}, "noise"),
        ({"augment": "all", "copies": 21}, "limit of 20"),
        ({"noise_folder": "missing"}, "is not a folder"),
        ({"room_folder": "silent"}, "no usable audio"),
    ],
)
def test_bad_augmentation_is_refused_before_any_extraction(few, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    write_wav(tmp_path / "silent/room.wav", np.zeros(RATE))
    with pytest.raises(ScbError, match=message):
        scb_dask.train(few, "model.scb", quiet=True, **options)
    assert not (tmp_path / "model.store.zarr").exists()


def loaded(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    return load_corpus(CorpusSettings.parse({"corpus": tmp_path / "table.csv"}))


@pytest.mark.parametrize("name", ["clean/a.wav", r".\clean\a.wav", "a.wav", "a", "first", "noisy/b.wav"])
def test_an_original_is_named_by_its_file_or_id(tmp_path, name):
    rows = ["clean/a.wav;x;first;NA", "clean/c.wav;y;;clean/c.wav", f"noisy/a.wav;;;{name}", "noisy/b.wav;X;;first"]
    corpus = loaded(tmp_path, "\n".join(["File;Label;ID;Copy Of", *rows]))
    assert corpus.table["file"].tolist() == ["clean/a.wav", "clean/c.wav"]
    assert corpus.copies["original"].tolist() == [Clip(str(tmp_path / "clean/a.wav")).id] * 2


def test_a_segments_original_is_the_one_with_its_times(tmp_path):
    corpus = loaded(tmp_path, "file,start,end,label,copy_of\na.wav,0,1,x,\na.wav,1,2,y,\nb.wav,1,2,y,a.wav")
    assert corpus.copies["original"].tolist() == [Clip(str(tmp_path / "a.wav"), 1.0, 2.0).id]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a.wav,x,\nb.wav,x,c.wav", "Row 3 .* which no row has"),
        ("a.wav,x,b.wav\nb.wav,x,a.wav", "leads back to a copy"),
        ("a.wav,x,\nb.wav,y,a.wav", "is 'y' and not 'x'"),
        ("1/a.wav,x,\n2/a.wav,x,\nb.wav,x,a.wav", "several rows"),
    ],
)
def test_an_unclear_mark_is_refused(tmp_path, rows, message):
    with pytest.raises(ScbError, match=message):
        loaded(tmp_path, f"file,label,copy_of\n{rows}")
