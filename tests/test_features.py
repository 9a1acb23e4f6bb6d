import numpy as np
import opensmile
import pytest
from helpers import SHARED, needs_shared
from hypothesis import given
from hypothesis import strategies as st

from scb_dask import ScbError
from scb_dask.audio.clip import Clip
from scb_dask.audio.decode import read
from scb_dask.corpus.synthetic import utterance
from scb_dask.features.sets import extract, feature_set, set_names
from scb_dask.features.smile import SmileExtractor
from scb_dask.features.smile_sets import OPENSMILE_SETS
from scb_dask.features.subclips import WHOLE, Cell, subclip_length, to_frames, windows

SIGNAL = np.concatenate([utterance("sadness", 1, 0, 1.0), utterance("anger", 2, 0, 1.013)])
MEAN_LEVELS = "logMelFreqBand_sma[1]_amean", "pcm_loudness_sma_amean", "pcm_RMSenergy_sma_amean", "loudness_sma3_amean"
every_set = pytest.mark.parametrize("name", OPENSMILE_SETS)


def reference(name, signal):
    smile = opensmile.Smile(opensmile.FeatureSet[OPENSMILE_SETS[name]], opensmile.FeatureLevel.Functionals)
    return smile(signal, 16000).ravel()


def test_equation_1():
    assert subclip_length(10, 3, 0.5) == 5
    assert windows(16000, 3, 0.5).tolist() == [[0, 8000], [4000, 12000], [8000, 16000]]


@given(st.integers(1600, 960_000), st.integers(1, 60), st.floats(0, 1, exclude_max=True))
def test_subclips_are_equal_ordered_and_cover_the_clip(samples, n, overlap):
    spans = windows(samples, n, overlap)
    lengths, wanted = spans[:, 1] - spans[:, 0], subclip_length(samples, n, overlap)
    assert spans.shape == (n, 2) and spans[0, 0] == 0 and spans[-1, 1] == samples
    assert np.abs(lengths - max(wanted, 1600)).max() <= 1
    assert (np.diff(spans[:, 0]) >= 0).all() and (spans[1:, 0] <= spans[:-1, 1] + 1).all()
    if wanted >= 1600:
        assert np.allclose(spans[:-1, 1] - spans[1:, 0], overlap * wanted, atol=2)
    frames = to_frames(spans, samples, samples // 160 - 6)
    assert (frames[:, 0] < frames[:, 1]).all() and frames.max() <= samples // 160 - 6


@every_set
@pytest.mark.parametrize("samples", [1600, 1759, len(SIGNAL)])
def test_the_whole_clip_is_what_the_opensmile_package_returns(name, samples):
    chosen, signal = feature_set(name), SIGNAL[-samples:]
    for cells in [WHOLE], [WHOLE, Cell(9, 0.0), Cell(3, 0.8)]:
        found = extract(signal, {chosen: cells})
        assert np.array_equal(found[chosen, WHOLE][0], reference(name, signal))
        assert all(len(found[chosen, cell]) == cell.n and np.isfinite(found[chosen, cell]).all() for cell in cells)


@needs_shared
@every_set
def test_the_whole_clip_matches_on_real_speech(name):
    for path in sorted((SHARED / "corpora/emodb/wav").iterdir())[::90]:
        chosen, signal = feature_set(name), read(Clip(str(path))).signal
        assert np.array_equal(
            extract(signal, {chosen: [WHOLE, Cell(5, 0.4)]})[chosen, WHOLE][0], reference(name, signal)
        )


@every_set
def test_a_window_does_not_depend_on_the_other_windows(name):
    end, extractor = len(SIGNAL), feature_set(name).extractor
    spans = np.array([[end - 12000, end], [0, 12000], [0, 1600], [end - 1600, end]])
    assert np.array_equal(extractor(SIGNAL, spans), np.concatenate([extractor(SIGNAL, span[None]) for span in spans]))


@every_set
def test_first_last_and_shortest_windows_describe_their_own_audio(name):
    """A tone that swells has another level at every moment, so a window's mean level says where it lies."""
    end, extractor = 32000, feature_set(name).extractor
    tone = (np.sin(np.arange(end) * 2 * np.pi * 400 / 16000) * np.geomspace(0.01, 0.9, end)).astype(np.float32)
    level = next(extractor.names.index(feature) for feature in MEAN_LEVELS if feature in extractor.names)
    spans = np.array([[end - 12000, end], [0, 12000], [0, 1600], [end - 1600, end], [14000, 18000]])
    for (first, past), found in zip(spans, extractor(tone, spans)[:, level], strict=True):
        # No frame starts in the last 60 ms, so a window lies up to that much early. It may not lie 75 ms off.
        shifts = [shift for shift in (-2400, 0, 2400) if first + shift >= 0 and past + shift <= end]
        cut = np.array([reference(name, tone[first + shift : past + shift])[level] for shift in shifts])
        assert shifts[np.abs(cut - found).argmin()] == 0
        assert found == pytest.approx(cut[shifts.index(0)], rel=0.15)


@every_set
def test_paper_exact_cuts_the_audio_first(name):
    chosen, cell = feature_set(name, cut_first=True), Cell(2, 0.4)
    expected = [reference(name, SIGNAL[first:past]) for first, past in windows(len(SIGNAL), *cell)]
    assert np.array_equal(extract(SIGNAL, {chosen: [cell]})[chosen, cell], expected)
    assert chosen.key != feature_set(name).key


def test_one_pass_serves_every_cell_and_gemaps_too(monkeypatch):
    small, large, cells = feature_set("GeMAPS"), feature_set("eGeMAPS"), [WHOLE, Cell(3, 0.0), Cell(7, 0.6)]
    alone, passes, original = extract(SIGNAL, {small: cells}), [], SmileExtractor._run
    monkeypatch.setattr(SmileExtractor, "_run", lambda *arguments: passes.append(1) or original(*arguments))
    together = extract(SIGNAL, {small: cells, large: cells})
    assert len(passes) == 1
    assert all(np.array_equal(together[key], alone[key]) for key in alone)


def test_names():
    assert set_names("is10+EMOBASE") == ["IS10", "emobase"]
    with pytest.raises(ScbError, match="Did you mean 'eGeMAPS'"):
        set_names("egemapz")
