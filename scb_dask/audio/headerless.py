"""Telephony files with no header, whose extension gives the codec and the sample rate. All are mono."""

import re
from typing import NamedTuple


class RawFormat(NamedTuple):
    """An FFmpeg demuxer and its options."""

    demuxer: str
    options: dict[str, str]


def _describe_pcm(demuxer: str, rate: int) -> RawFormat:
    return RawFormat(demuxer, {"sample_rate": str(rate), "ch_layout": "mono"})


# The names that Asterisk, FreeSWITCH and SoX give them.
RAW_FORMATS = {
    **dict.fromkeys([".ulaw", ".ul", ".ulw", ".mu", ".mulaw", ".pcmu", ".g711u"], _describe_pcm("mulaw", 8000)),
    **dict.fromkeys([".alaw", ".al", ".alw", ".pcma", ".g711a"], _describe_pcm("alaw", 8000)),
    **dict.fromkeys([".sln", ".slin"], _describe_pcm("s16le", 8000)),
    **{
        f"{prefix}{rate // 1000}": _describe_pcm("s16le", rate)
        for prefix in (".sln", ".slin")
        for rate in (8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000)
    },
    **dict.fromkeys([".g722", ".722"], RawFormat("g722", {})),
    **dict.fromkeys([".g723", ".g723sf"], RawFormat("g723_1", {})),
    # With the bit order of RFC 3551.
    **{f".g726-{8 * bits}": RawFormat("g726le", {"code_size": str(bits)}) for bits in (2, 3, 4, 5)},
    ".g729": RawFormat("g729", {}),
    ".gsm": RawFormat("gsm", {}),
}
# These leave the codec, the sample rate or the bit rate open, and a wrong guess would still sound like speech.
AMBIGUOUS_EXTENSIONS = (
    *(".raw", ".pcm", ".vox", ".adpcm", ".l16", ".s16", ".s16le", ".s16be", ".s8", ".u8", ".f32", ".f32le", ".sw"),
    *(".g711", ".g719", ".g721", ".g726", ".g728", ".siren7", ".siren14", ".ilbc", ".lbc"),
)
# A file that starts with one of these has a header, whatever its extension says.
CONTAINER_SIGNATURE = re.compile(
    rb"(?:RIFF|RIFX|RF64|BW64)....WAVE|FORM....AIF|riff\x2e\x91|caff\x00|\.snd\x00|NIST_1A|fLaC|OggS\x00|ID3[\x02-\x04]\x00"
    rb"|#!AMR|#!iLBC|....ftyp|\x1a\x45\xdf\xa3|\x30\x26\xb2\x75",
    re.DOTALL,
)
