"""Every container is read on one timeline, from its start or after a seek, and no sound is lost unseen."""

import io
import re
import struct
import tracemalloc
from fractions import Fraction

import av
import numpy as np
import pytest
import soundfile
import soxr
from av.stream import Disposition
from scipy.signal import correlate

from scb_dask.audio import mp3
from scb_dask.audio.clip import RATE, Clip
from scb_dask.audio.decode import from_samples, header, measure_seconds, read
from scb_dask.audio.speech import find_speech
from scb_dask.corpus.synthetic import utterance
from scb_dask.errors import UnusableAudio

# Noise that no stretch of itself resembles, and that lossy codecs keep.
NOISE = soxr.resample(np.random.default_rng(0).normal(0, 0.1, 12 * 4000), 4000, RATE).astype(np.float32)
EXACT = np.round(NOISE * 32768) / 32768
VOICE = np.round(utterance("anger", 0, 0, 3.0) * 32768).astype(np.float32) / 32768
CODECS = {"matroska": "flac", "webm": "libopus", "mp4": "aac", "mpegts": "mp2", "flv": "aac"}


def seconds(start, end):
    return NOISE[round(start * RATE) : round(end * RATE)]


def add_track(output, codec, rate=48000, layout="mono"):
    stream = output.add_stream(codec, rate=rate, layout=layout)
    if codec == "libmp3lame":
        stream.codec_context.options = {"abr": "1"}
    if codec.startswith("wma"):
        stream.codec_context.bit_rate = 48_000
    return stream


def packets(stream, samples):
    frame = av.AudioFrame.from_ndarray(samples[None], format="fltp", layout="mono")
    frame.sample_rate, frame.pts, frame.time_base = RATE, 0, Fraction(1, RATE)
    return stream.encode(frame) + stream.encode(None)


def encoded(samples, container, codec, retime=lambda time: time, picture_from=None, muxer_options=None, **track):
    """`retime` gives each packet its new time, or None to drop it."""
    with av.open(file := io.BytesIO(), "w", format=container, options=dict(muxer_options or {})) as output:
        stream = add_track(output, codec, **track)
        if picture_from is not None:
            video = output.add_stream("mpeg4", rate=1, width=16, height=16)
            for second in range(picture_from, picture_from + 30):
                frame = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), format="rgb24")
                frame.pts = second
                output.mux(video.encode(frame))
        for packet in packets(stream, samples):
            time = retime(float(packet.pts * packet.time_base))
            if time is not None:
                packet.pts = packet.dts = round(time / packet.time_base)
                output.mux(packet)
    return file.getvalue()


def plain(samples, container="WAV", depth="PCM_16", **options):
    soundfile.write(file := io.BytesIO(), samples, RATE, depth, format=container, **options)
    return file.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (path := tmp_path / "recording").write_bytes(content)
        return str(path)

    return save


def time_of(sound, signal):
    first = int(correlate(signal, sound, "valid").argmax())
    assert np.corrcoef(signal[first : first + len(sound)], sound)[0, 1] > 0.8
    return first / RATE


def assert_timeline(uri, length, landmarks, within=0.03):
    """`landmarks` maps a time in NOISE to the time at which the file must have it."""
    whole = read(Clip(uri)).signal
    assert len(whole) / RATE == pytest.approx(length, abs=within + 0.03)
    assert measure_seconds(uri) == pytest.approx(len(whole) / RATE, abs=within)
    for source, expected in landmarks.items():
        assert time_of(seconds(source, source + 0.5), whole) == pytest.approx(expected, abs=within)
        for start in (max(expected - 2.5, 0), expected - 0.25):
            stretch = read(Clip(uri, start, expected + 0.75)).signal
            assert len(stretch) / RATE == pytest.approx(expected + 0.75 - start, abs=0.001)
            assert start + time_of(seconds(source, source + 0.5), stretch) == pytest.approx(expected, abs=within)
    return whole


FRAGMENTED = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000"}
THREE_PARTS = {1: 1, 5.5: 5.5, 10.5: 10.5}


def encode_parts(container, codec, part_count=3, **options):
    return [encoded(part, container, codec, **options) for part in np.split(NOISE, part_count)]


@pytest.mark.parametrize("part_count", [2, 3])
@pytest.mark.parametrize("muxer_options", [FRAGMENTED, FRAGMENTED | {"movflags": "empty_moov"}, {}])
def test_concatenated_mp4_is_read_whole(saved, part_count, muxer_options):
    uri = saved(b"".join(encode_parts("mp4", "aac", part_count, muxer_options=muxer_options)))
    assert_timeline(uri, 12, THREE_PARTS, within=0.1)
    assert not read(Clip(uri)).notes


def test_mp4_fragments_that_restart_without_a_header_are_read_whole(saved):
    first, *others = encode_parts("mp4", "aac", muxer_options=FRAGMENTED)
    uri = saved(first + b"".join(part[part.index(b"moof") - 4 :] for part in others))
    assert_timeline(uri, 12, THREE_PARTS, within=0.1)


def test_concatenated_mp4_with_an_undecodable_first_part_gets_a_note(saved):
    first, *others = encode_parts("mp4", "aac")
    audio = read(Clip(saved(first[: len(first) // 2] + b"".join(others))))
    assert audio.seconds == pytest.approx(8, abs=0.1)
    assert audio.notes == ("one of its joined recordings could not be read",)


def test_mp4_without_its_index_is_corrupt(saved):
    with pytest.raises(UnusableAudio, match="corrupt"):
        read(Clip(saved(encoded(NOISE, "mp4", "aac")[:20000])))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("container", "codec"),
    [
        ("asf", "wmav2"),
        ("flv", "aac"),
        ("aiff", "pcm_s16be"),
        ("caf", "pcm_s16le"),
        ("w64", "pcm_s16le"),
        ("wv", "wavpack"),
        ("tta", "tta"),
        ("voc", "pcm_s16le"),
        ("rm", "ac3"),
    ],
)
def test_concatenated_files_of_other_formats_are_read_whole(saved, container, codec):
    assert_timeline(saved(b"".join(encode_parts(container, codec))), 12, THREE_PARTS, within=0.15)


@pytest.mark.parametrize(
    ("container", "codec", "rate"),
    [("asf", "wmav2", 16000), ("asf", "wmav2", 44100), ("asf", "wmav1", 8000), ("avi", "wmav2", 16000)],
)
def test_seek_in_wma_agrees_with_reading_from_the_start(saved, container, codec, rate):
    uri = saved(encoded(NOISE, container, codec, rate=rate))
    whole = read(Clip(uri))
    assert measure_seconds(uri) == pytest.approx(whole.seconds, abs=0.005)
    for start in 0.7, 3.3, 9.77:
        assert time_of(read(Clip(uri, start, start + 1)).signal, whole.signal) == pytest.approx(start, abs=0.005)


@pytest.mark.parametrize("container", CODECS)
def test_a_dropout_is_silence(saved, container):
    uri = saved(encoded(NOISE, container, CODECS[container], lambda time: None if 3 < time < 8 else time))
    whole = assert_timeline(uri, 12, {1: 1, 8.5: 8.5, 11: 11})
    assert not whole[round(3.3 * RATE) : round(7.9 * RATE)].any()
    assert np.array_equal(read(Clip(uri, 5, 6)).signal, np.zeros(RATE))


def test_many_short_dropouts_do_not_add_up(saved):
    uri = saved(encoded(NOISE, "webm", "libopus", lambda time: None if 0.9 < time % 1 < 0.96 else time))
    assert_timeline(uri, 12, {1.2: 1.2, 6.2: 6.2, 11.1: 11.1})


@pytest.mark.parametrize(
    ("container", "origin", "delay"), [("mp4", 0, 3), ("matroska", 0, 20), ("mpegts", 5000, 3), ("mpegts", 5000, 20)]
)
def test_sound_that_starts_after_the_picture_keeps_its_place(saved, container, origin, delay):
    uri = saved(encoded(NOISE, container, CODECS[container], lambda time: origin + delay + time, picture_from=origin))
    whole = assert_timeline(uri, delay + 12, {0.3: delay + 0.3, 9: delay + 9})
    assert not whole[: round((delay - 0.1) * RATE)].any()
    assert np.array_equal(read(Clip(uri, 1, 2)).signal, np.zeros(RATE))


@pytest.mark.parametrize(
    ("container", "codec", "later"),
    [
        ("ogg", "libopus", {}),
        ("ogg", "libopus", {"layout": "stereo"}),
        ("adts", "aac", {"rate": 32000}),
        ("adts", "aac", {"layout": "stereo"}),
        ("mp3", "libmp3lame", {}),
        ("mp3", "libmp3lame", {"rate": 32000, "layout": "stereo"}),
        ("mpegts", "mp2", {}),
        ("webm", "libopus", {}),
        ("flac", "flac", {"rate": 32000}),
        ("wav", "pcm_s16le", {"rate": 32000}),
    ],
)
def test_recordings_that_were_joined_follow_each_other(saved, container, codec, later):
    pieces = [encoded(seconds(0, 4), container, codec), encoded(seconds(4, 8), container, codec, **later)]
    uri = saved(b"".join([*pieces, encoded(seconds(8, 12), container, codec)]))
    # These keep their encoder's padding at each joint.
    within = 0.2 if container in ("adts", "mp3", "mpegts") else 0.03
    whole = assert_timeline(uri, 12, {1: 1, 5: 5, 11: 11}, within)
    assert_timeline(uri, len(whole) / RATE, {time: time_of(seconds(time, time + 0.5), whole) for time in (5, 8.5, 11)})


def test_chained_vorbis_may_change_its_channels(saved):
    links = seconds(0, 5), np.column_stack([seconds(5, 12)] * 2)
    assert_timeline(saved(b"".join(plain(link, "OGG", "VORBIS") for link in links)), 12, {1: 1, 5.5: 5.5, 11: 11})


def test_a_link_that_cannot_be_read_is_reported(saved):
    link = encoded(seconds(0, 4), "ogg", "libopus")
    uri = saved(link + link.replace(b"OpusHead", b"Opus????") + encoded(seconds(4, 8), "ogg", "libopus"))
    assert_timeline(uri, 8, {1: 1, 6: 6})
    assert "could not be read" in read(Clip(uri, 0, 1)).notes[0]


def test_a_long_file_that_grows_by_a_link_is_looked_through_again(saved):
    first = plain(np.random.default_rng(0).uniform(-1, 1, 40 * RATE), "FLAC")
    assert len(first) > 2**20 and measure_seconds(saved(first)) == pytest.approx(40)
    assert np.array_equal(read(Clip(saved(first + plain(VOICE, "FLAC")), 40)).signal, VOICE)


def test_timestamps_that_jitter_do_not_break_up_the_sound(saved):
    steady = read(Clip(saved(encoded(NOISE, "webm", "libopus")))).signal
    uri = saved(encoded(NOISE, "webm", "libopus", lambda time: time + 0.08 * np.sin(2 * np.pi * time)))
    assert np.array_equal(read(Clip(uri)).signal[: 11 * RATE], steady[: 11 * RATE])


@pytest.mark.parametrize("milliseconds", [100, 60_000])
def test_one_damaged_timestamp_moves_nothing(saved, milliseconds):
    content = encoded(NOISE, "webm", "libopus")
    steady = read(Clip(saved(content))).signal
    cluster_time = re.search(rb"\x1f\x43\xb6\x75.{1,14}?\xe7\x82", content, re.DOTALL).end()
    uri = saved(content[:cluster_time] + milliseconds.to_bytes(2) + content[cluster_time + 2 :])
    assert np.array_equal(read(Clip(uri)).signal, steady) and measure_seconds(uri) == pytest.approx(12, abs=0.03)


def test_timestamps_that_overlap_are_believed_and_reported(saved):
    uri = saved(encoded(NOISE, "webm", "libopus", lambda time: time - np.clip(time - 4, 0, 1) * 0.9))
    assert_timeline(uri, 11.1, {1: 1, 8: 7.1, 11: 10.1}, within=0.05)
    assert "overlap" in read(Clip(uri)).notes[0]


@pytest.mark.parametrize(("container", "jump"), [("webm", 1e9), ("mpegts", 50_000), ("mp4", 20_000)])
def test_an_absurd_jump_is_closed(saved, container, jump):
    uri = saved(encoded(NOISE, container, CODECS[container], lambda time: time + jump if time > 5 else time))
    assert_timeline(uri, 12, {1: 1, 6: 6, 11: 11}, within=0.15)


def test_a_gap_of_hours_takes_no_memory(saved):
    uri = saved(encoded(NOISE, "webm", "libopus", lambda time: time + 7200 if time > 5 else time))
    tracemalloc.start()
    try:
        assert read(Clip(uri), 20).seconds == pytest.approx(20.01)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()
    assert measure_seconds(uri) == pytest.approx(7212, abs=0.03)
    assert time_of(seconds(6, 7), read(Clip(uri, 7200, 7210)).signal) == pytest.approx(6, abs=0.03)


def test_timestamps_that_claim_weeks_are_damage(saved):
    uri = saved(encoded(NOISE, "webm", "libopus", lambda time: time * 200_000))
    with pytest.raises(UnusableAudio, match="corrupt"):
        measure_seconds(uri)


@pytest.mark.parametrize("container", ["mp4", "matroska"])
def test_the_default_track_is_read_and_the_others_are_reported(saved, container):
    with av.open(file := io.BytesIO(), "w", format=container) as output:
        streams = add_track(output, "aac", 16000), add_track(output, "aac", 32000)
        streams[0].disposition, streams[1].disposition = Disposition(0), Disposition.default
        output.mux(packets(streams[0], seconds(0, 2)) + packets(streams[1], seconds(4, 8)))
    uri = saved(file.getvalue())
    for clip in Clip(uri), Clip(uri, 1.5, 3):
        assert clip.start + time_of(seconds(6, 6.5), read(clip).signal) == pytest.approx(2, abs=0.1)
        assert read(clip).notes == ("only audio track 2 of 2 was read: --track picks another",)
    first = read(Clip(uri, track=1))
    assert time_of(seconds(1, 1.5), first.signal) == pytest.approx(1, abs=0.1) and not first.notes
    assert (header(uri).rate, header(uri, 1).rate) == (32000, 16000)
    assert (measure_seconds(uri), measure_seconds(uri, 1)) == pytest.approx((4, 2), abs=0.1)
    with pytest.raises(UnusableAudio, match="no such track"):
        read(Clip(uri, track=3))


def test_a_wav_file_has_one_track(saved):
    uri = saved(plain(VOICE))
    assert np.array_equal(read(Clip(uri, track=1)).signal, VOICE)
    with pytest.raises(UnusableAudio, match="no such track"):
        read(Clip(uri, track=2))


@pytest.mark.parametrize(
    ("gains", "level"),
    [([1, -1], 1), ([1, -0.7], 0.85), ([1, 1, -1, -1], 1), ([0, 1, -1], 2 / 3), ([1, -0.5, -0.5], 2 / 3)],
)
def test_channels_that_cancel_keep_their_speech(saved, gains, level):
    channels = np.outer(gains, VOICE)
    uri = saved(plain(channels.T, depth="FLOAT"))
    for audio, expected in (
        (read(Clip(uri)), VOICE),
        (read(Clip(uri, 1.25, 2)), VOICE[20000:32000]),
        (from_samples(channels, RATE), VOICE),
    ):
        assert np.allclose(audio.signal, level * expected, atol=1e-6) and "cancel" in audio.notes[0]
    assert len(find_speech(read(Clip(uri)).signal)) == 1


def test_a_channel_that_is_inverted_for_a_while_loses_nobody(saved):
    left, right = np.r_[VOICE, VOICE, VOICE, 0 * VOICE], np.r_[VOICE, -VOICE, -VOICE, VOICE]
    signal = read(Clip(saved(plain(np.column_stack([left, right]), "FLAC")))).signal
    # Polarity is followed in steps of a tenth of a second.
    turns, voice = signal.reshape(4, -1)[:, 1600:-1600], VOICE[1600:-1600]
    assert (turns[:3] == voice).all() and np.array_equal(np.abs(turns[3]), np.abs(voice) / 2)


def test_ordinary_stereo_is_averaged(saved):
    hum = 0.002 * np.sin(np.arange(12 * RATE) / 50)
    speech = np.r_[VOICE, np.zeros(9 * RATE)]
    for right, left in (speech, np.roll(NOISE, 40)), (speech + hum, speech - hum), (NOISE / 9 + 0.3, NOISE / 9 - 0.3):
        channels = np.column_stack([left, right]).astype(np.float32)
        audio = read(Clip(saved(plain(channels, depth="FLOAT"))))
        assert np.array_equal(audio.signal, channels.mean(axis=1)) and not audio.notes


def understated(content, name, offset, size_format, size):
    place = content.index(name) + offset
    return content[:place] + struct.pack(size_format, size) + content[place + struct.calcsize(size_format) :]


@pytest.mark.parametrize(
    ("container", "depth", "size_field"),
    [
        ("WAV", "PCM_16", (b"data", 4, "<I")),
        ("WAVEX", "PCM_24", (b"data", 4, "<I")),
        ("RF64", "PCM_24", (b"ds64", 16, "<Q")),
        ("W64", "PCM_16", (b"data", 16, "<Q")),
        ("AIFF", "PCM_16", (b"SSND", 4, ">I")),
        ("CAF", "PCM_16", (b"data", 4, ">Q")),
        ("AU", "PCM_16", (b".snd", 8, ">I")),
    ],
)
def test_a_header_that_understates_its_sound_loses_none(saved, container, depth, size_field):
    uri = saved(understated(plain(EXACT, container, depth), *size_field, 24000))
    assert np.array_equal(read(Clip(uri)).signal, EXACT) and measure_seconds(uri) == pytest.approx(12)
    stretch = read(Clip(uri, 9, 10))
    assert np.array_equal(stretch.signal, EXACT[9 * RATE : 10 * RATE]) and "header" in stretch.notes[0]


@pytest.mark.parametrize("container", ["WAV", "AIFF", "AU"])
@pytest.mark.parametrize("stray", [0, 1])
def test_a_recording_that_was_interrupted_is_used_as_far_as_it_goes(saved, container, stray):
    content = plain(EXACT, container)[: -2 * RATE + stray]
    size_field = {"WAV": (b"data", 4, "<I"), "AIFF": (b"SSND", 4, ">I"), "AU": (b".snd", 8, ">I")}[container]
    for version in content, understated(content, *size_field, 24000):
        assert np.array_equal(read(Clip(saved(version))).signal, EXACT[:-RATE])


COVER = np.random.default_rng(1).bytes(30_001)
TRAILERS = {
    "chunks": b"LIST" + struct.pack("<I", len(COVER)) + COVER + b"\0" + b"mine" + struct.pack("<I", 2) + b"ab",
    "ID3v2": b"ID3\x03\0\0\0\x01\x6a\x31" + COVER,
    "ID3v1": b"TAG" + b"title".ljust(125),
}


@pytest.mark.parametrize("trailer", TRAILERS)
@pytest.mark.parametrize("depth", ["PCM_16", "PCM_24"])
def test_metadata_after_the_sound_is_never_heard(saved, trailer, depth):
    content = plain(EXACT, depth=depth) + TRAILERS[trailer]
    honest = read(Clip(saved(content)))
    assert np.array_equal(honest.signal, EXACT) and not honest.notes
    for size in 0, 24000, 2**32 - 1:
        assert np.array_equal(read(Clip(saved(understated(content, b"data", 4, "<I", size)))).signal, EXACT)


@pytest.mark.parametrize("depth", ["PCM_16", "PCM_32", "FLOAT", "DOUBLE"])
@pytest.mark.parametrize("channels", [1, 2, 9])
def test_plain_wav_samples_are_those_that_ffmpeg_gives(saved, depth, channels):
    samples = np.random.default_rng(0).uniform(-1, 1, (2 * RATE, channels))
    digests = []
    for container in "WAV", "AU":
        uri = saved(plain(samples, container, depth))
        digests.append([read(clip).digest for clip in (Clip(uri), Clip(uri, 0.71, 1.9), Clip(uri, 1, channel=1))])
    assert digests[0] == digests[1]


@pytest.mark.parametrize(
    ("rate", "change", "is_shortened"),
    [
        (44100, lambda content: content, True),
        (22050, lambda content: content + b"TAG" + bytes(125), True),
        (48000, lambda content: content[: len(content) // 2] + bytes(900) + content[len(content) // 2 + 900 :], True),
        (48000, lambda content: content + content, False),
    ],
    ids=["plain", "tagged", "damaged", "joined"],
)
def test_the_short_way_through_an_mp3_file_gives_the_same_samples(saved, monkeypatch, rate, change, is_shortened):
    uri, ways = saved(change(encoded(NOISE, "mp3", "libmp3lame", rate=rate))), []
    clips = [Clip(uri, 11.005, 13), Clip(uri, 8, 9)]
    expected, shortened = [read(clip).signal for clip in clips], mp3.shortened
    monkeypatch.setattr(mp3, "EARLIEST", 5)
    monkeypatch.setattr(mp3, "MARGIN", 2)
    monkeypatch.setattr(mp3, "shortened", lambda *arguments: ways.append(shortened(*arguments)) or ways[-1])
    assert all(np.array_equal(read(clip).signal, signal) for clip, signal in zip(clips, expected, strict=True))
    assert [way is not None for way in ways] == [is_shortened] * 2
