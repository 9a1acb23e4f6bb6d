"""Generate training audio that holds no speech: music, signal tones, hum, sirens and cough-like bursts."""

import subprocess
import tempfile
from pathlib import Path

import mido
import numpy as np
from scipy.signal import iirpeak, lfilter

from scb_dask.audio.clip import RATE, Clip
from scb_dask.audio.decode import read

PIECE_SECONDS = 8
TICKS_PER_SECOND = 960  # mido's default resolution and tempo.
DRUM_CHANNEL = 9
SCALES = ([0, 2, 4, 5, 7, 9, 11], [0, 2, 3, 5, 7, 8, 10], [0, 2, 4, 7, 9], list(range(12)))
# General MIDI's bowed strings, choirs, brass, reeds, pipes and leads resemble a voice most.
VOICE_LIKE_PROGRAMS = [*range(40, 44), *range(52, 88), 109, 110, 111]


def render_music(rng: np.random.Generator, soundfont: Path, piece_count: int) -> list[np.ndarray]:
    """Return `piece_count` random pieces of PIECE_SECONDS, played by FluidSynth with General MIDI instruments."""
    events = [
        (index * PIECE_SECONDS + seconds, message)
        for index in range(piece_count)
        for channel in [*range(rng.choice([1, 1, 2, 3, 4])), *[DRUM_CHANNEL] * (rng.random() < 0.3)]
        for seconds, message in _compose_part(rng, channel)
    ]
    events.sort(key=lambda event: event[0])
    ticks = np.round([seconds * TICKS_PER_SECOND for seconds, _ in events]).astype(int)
    deltas = np.diff(ticks, prepend=0).tolist()
    track = mido.MidiTrack(message.copy(time=delta) for (_, message), delta in zip(events, deltas, strict=True))
    with tempfile.TemporaryDirectory() as directory:
        midi_path, wav_path = f"{directory}/music.mid", f"{directory}/music.wav"
        mido.MidiFile(tracks=[track]).save(midi_path)
        command = ["fluidsynth", "-qni", "-r", str(RATE), "-O", "float", "-F", wav_path, soundfont, midi_path]
        subprocess.run(command, check=True, capture_output=True)
        signal = read(Clip(wav_path, channel=1), limit=piece_count * PIECE_SECONDS).signal
    return np.split(signal, range(PIECE_SECONDS * RATE, len(signal) - RATE, PIECE_SECONDS * RATE))


def _compose_part(rng: np.random.Generator, channel: int) -> list[tuple[float, mido.Message]]:
    """Return one instrument's messages, each with its time in seconds."""
    program = rng.choice(VOICE_LIKE_PROGRAMS) if rng.random() < 0.5 else rng.integers(128)
    events = [
        (0.0, mido.Message("program_change", channel=channel, program=0 if channel == DRUM_CHANNEL else program)),
        (0.0, mido.Message("control_change", channel=channel, control=1, value=rng.choice([0, 40, 110]))),
    ]
    scale, root = SCALES[rng.integers(len(SCALES))], rng.integers(36, 68)
    beat_seconds, legato, bend_range = rng.uniform(0.1, 0.5), rng.uniform(0.5, 1), rng.choice([0, 0, 8000])
    chord_steps, seconds, degree = [0, 2, 4][: rng.choice([1, 1, 1, 3])], 0.01, 5
    while (end := seconds + beat_seconds * rng.choice([1, 1, 2, 2, 3, 4])) < PIECE_SECONDS:
        degree = int(np.clip(degree + rng.integers(-3, 4), 0, 2 * len(scale)))
        for step in chord_steps if rng.random() < 0.9 else []:
            octave, scale_index = divmod(degree + step, len(scale))
            note = {"channel": channel, "note": root + 12 * octave + scale[scale_index]}
            events.append((seconds, mido.Message("note_on", velocity=rng.integers(50, 127), **note)))
            events.append((seconds + legato * (end - seconds), mido.Message("note_off", **note)))
        bends = np.linspace(rng.uniform(-1, 1) * bend_range, 0, 8).astype(int)
        for bend_seconds, bend in zip(np.linspace(seconds, end, 8, endpoint=False), bends, strict=True):
            events.append((bend_seconds, mido.Message("pitchwheel", channel=channel, pitch=bend)))
        seconds = end
    return events


def synthesize_tones(rng: np.random.Generator) -> np.ndarray:
    """Return 4 s of one to three sinusoids that switch on and off, as telephones and alarms make."""
    time = np.arange(4 * RATE) / RATE
    period_seconds = np.exp(rng.uniform(np.log(0.12), np.log(5)))
    cycles = (time // period_seconds).astype(int) * (rng.random() < 0.4)
    frequencies = np.exp(rng.uniform(np.log(150), np.log(3000), (rng.integers(1, 4), cycles[-1] + 1)))[:, cycles]
    tones = np.sin(2 * np.pi * np.cumsum(frequencies, axis=1) / RATE).sum(axis=0)
    return tones * (time % period_seconds < rng.uniform(0.3, 1.2) * period_seconds)


def synthesize_harmonics(rng: np.random.Generator) -> np.ndarray:
    """Return 4 s of a harmonic source with a fixed timbre: hum, a siren, or notes with vibrato and decay."""
    time = np.arange(4 * RATE) / RATE
    note_seconds = rng.choice([rng.uniform(0.15, 0.8), 5])
    semitones = rng.integers(0, 13, 30)[(time // note_seconds).astype(int)]
    modulation_hz, depth = [(0, 0), (rng.uniform(4, 7), rng.uniform(0, 0.04)), (rng.uniform(0.2, 3), 0.3)][
        rng.choice(3, p=[0.4, 0.45, 0.15])
    ]
    pitch = np.exp(rng.uniform(np.log(40), np.log(500))) * 2 ** (semitones / 12)
    pitch *= 1 + depth * np.sin(2 * np.pi * modulation_hz * time)
    orders = np.arange(1, rng.integers(3, 30))[:, None]
    amplitudes = rng.lognormal(0, rng.uniform(0, 1), orders.shape) / orders ** rng.uniform(0.5, 2)
    partials = amplitudes * (orders * pitch < RATE / 2) * np.sin(2 * np.pi * orders * np.cumsum(pitch) / RATE)
    return partials.sum(axis=0) * np.exp(-rng.choice([0, rng.uniform(1, 8)]) * (time % note_seconds))


def synthesize_bursts(rng: np.random.Generator) -> np.ndarray:
    """Return one to five bursts through fixed resonances, like coughs or breaths."""
    resonances = [
        iirpeak(rng.uniform(*band), rng.uniform(2, 8), RATE) for band in ((300, 900), (1000, 2200), (2200, 5000))
    ]
    attack_seconds, pitch, voicing = rng.choice([0.005, 0.02, 0.3]), rng.uniform(150, 450), rng.choice([0, 4, 10])
    bursts = []
    for _ in range(rng.integers(1, 6)):
        time = np.arange(round((2 * attack_seconds + rng.uniform(0.2, 0.6)) * RATE)) / RATE
        phase = np.cumsum(pitch * np.exp(-time) * rng.lognormal(0, 0.5, len(time))) / RATE
        tail = np.exp(-(((time - rng.uniform(0.08, 0.25)) / 0.04) ** 2))
        source = rng.standard_normal(len(time)) + voicing * 4 * np.diff(phase // 1, prepend=0) * tail
        envelope = np.minimum(time / attack_seconds, 1) * np.exp(-time / (attack_seconds + rng.uniform(0.04, 0.15)))
        bursts.append(envelope * sum(rng.uniform(0.2, 1) * lfilter(*resonance, source) for resonance in resonances))
    return np.concatenate(bursts)
