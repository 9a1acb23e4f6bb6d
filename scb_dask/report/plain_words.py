"""What GeMAPS's and eGeMAPS's features measure."""

import re

DESCRIPTORS = {
    "F0semitoneFrom27.5Hz": "pitch",
    "loudness": "loudness",
    "jitterLocal": "jitter (unsteady pitch periods)",
    "shimmerLocaldB": "shimmer (unsteady amplitude)",
    "HNRdBACF": "harmonics-to-noise ratio (a clear, not a hoarse voice)",
    "logRelF0-H1-H2": "level of the first harmonic over the second (breathiness)",
    "logRelF0-H1-A3": "level of the first harmonic over the third formant (a soft, lax voice)",
    "alphaRatio": "energy above 1 kHz against that below (brightness, effort)",
    "hammarbergIndex": "strongest peak under 2 kHz against that above (dullness)",
    "slope0-500": "spectral slope under 500 Hz",
    "slope500-1500": "spectral slope from 500 to 1,500 Hz",
    "spectralFlux": "rate of spectral change",
    **{f"mfcc{number}": f"cepstral coefficient {number} (timbre)" for number in range(1, 5)},
    **{f"F{number}frequency": f"frequency of formant {number}" for number in range(1, 4)},
    **{f"F{number}bandwidth": f"bandwidth of formant {number}" for number in range(1, 4)},
    **{f"F{number}amplitudeLogRelF0": f"level of formant {number} against the fundamental" for number in range(1, 4)},
}
STATISTICS = {
    "amean": "mean {}",
    "stddevNorm": "variation, relative to its mean, of {}",
    "percentile20.0": "low end of {}",
    "percentile50.0": "median {}",
    "percentile80.0": "high end of {}",
    "pctlrange0-2": "range of {}",
    "meanRisingSlope": "steepness of rises in {}",
    "stddevRisingSlope": "unevenness of rises in {}",
    "meanFallingSlope": "steepness of falls in {}",
    "stddevFallingSlope": "unevenness of falls in {}",
}
OTHERS = {
    "loudnessPeaksPerSec": "loudness peaks per second (speaking rate)",
    "VoicedSegmentsPerSec": "voiced stretches per second (speaking rate)",
    "MeanVoicedSegmentLengthSec": "length of voiced stretches",
    "StddevVoicedSegmentLengthSec": "variation in the length of voiced stretches",
    "MeanUnvoicedSegmentLength": "length of pauses and unvoiced stretches",
    "StddevUnvoicedSegmentLength": "variation in the length of pauses and unvoiced stretches",
    "equivalentSoundLevel_dBp": "overall sound level",
}
FRAMES = {"": "", "V": ", in voiced sounds", "UV": ", in unvoiced sounds"}
NAME = re.compile(r"(.+?)(U?V|)([\d-]{4,}|)_sma3(?:nz)?_(.+)")


def in_plain_words(feature: str) -> str:
    """Empty for a feature of another set."""
    if not (parts := NAME.fullmatch(feature)):
        return OTHERS.get(feature, "")
    stem, frames, band, statistic = parts.groups()
    if stem + band not in DESCRIPTORS or statistic not in STATISTICS:
        return ""
    return STATISTICS[statistic].format(DESCRIPTORS[stem + band]) + FRAMES[frames]
