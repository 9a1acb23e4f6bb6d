"""Other rooms, noises, microphones and voices, drawn afresh for every stretch of a batch, on the training device.

All of it is generated or made from the training speech, so recorded noises and rooms stay unheard for testing.
"""

import math

import torch
from torch import Tensor
from torch.fft import irfft, rfft
from torch.nn.functional import interpolate

from scb_dask.audio.clip import RATE
from scb_dask.features.encoders.spectrum import BINS, FRAME, HOP, mel_filters

LEVEL = 0.05
BANDS = 80
ECHO_SAMPLES = RATE // 2
WARPS = 33
WIDEST_WARP = 1.22


class Spectrogram:
    """Whisper's input, of shape (stretch, band, frame)."""

    def __init__(self, device: str) -> None:
        self.window = torch.hann_window(FRAME, device=device)
        self.filters = torch.as_tensor(mel_filters(BANDS), device=device)
        self.warped_filters = torch.stack([self._warped(WIDEST_WARP**step) for step in torch.linspace(-1, 1, WARPS)])

    def plain(self, signals: Tensor) -> Tensor:
        return _log_levels(self.filters.T @ self._power(signals, HOP))

    def varied(self, signals: Tensor, hop: int) -> Tensor:
        """Another `hop` is another tempo, and a warped scale of frequencies is a larger or smaller speaker."""
        power = self._power(signals, hop)
        power = _sometimes(0.2, _denoised(power), power)
        warps = torch.randint(WARPS, (2, len(signals)), device=signals.device)
        # Half are drawn evenly, and half nearer to no change.
        warps = _sometimes(0.5, warps.sum(dim=0) // 2, warps[0])
        return _masked(_log_levels(self.warped_filters[warps].transpose(1, 2) @ power))

    def _power(self, signals: Tensor, hop: int) -> Tensor:
        return torch.stft(signals, FRAME, hop, window=self.window, return_complex=True)[..., :-1].abs() ** 2

    def _warped(self, factor: Tensor) -> Tensor:
        """Low frequencies are scaled by `factor`, and the highest stays where it is."""
        own = torch.linspace(0, 1, BINS, device=self.filters.device)
        # Where each bin would lie for the other speaker, among filters drawn on the plain scale.
        moved = own * (factor + (1 - factor) * own**2) * (BINS - 1)
        weights = (1 - (moved[:, None] - torch.arange(BINS, device=own.device)).abs()).clamp(min=0)
        return weights @ self.filters


def through_channels(signals: Tensor) -> Tensor:
    """The signals as other recordings might hold them, at about the level that preparation gives."""
    signals = _unit(signals)
    # In noise, the time around an utterance cannot be trimmed.
    places = torch.linspace(0, 1, signals.shape[1], device=signals.device)
    is_spoken = (places > _uniform(signals, 0, 0.28)) & (places < _uniform(signals, 0.72, 1))
    signals = _sometimes(0.2, signals * is_spoken, signals)
    signals = _sometimes(0.35, _unit(_in_a_room(signals)), signals)
    signal_to_noise = _uniform(signals, 4, 35)
    signals = _sometimes(0.6, signals + _noise(signals) * 10 ** (-signal_to_noise / 20), signals)
    signals = _unit(_through_a_microphone(signals))
    limit = _uniform(signals, 1.5, 6)
    signals = _sometimes(0.1, torch.tanh(signals / limit), signals)
    # A coarse codec's error follows the signal's size.
    signals = _sometimes(0.2, signals * (1 + _uniform(signals, 0.005, 0.05) * torch.randn_like(signals)), signals)
    return _unit(signals) * LEVEL * 10 ** (_uniform(signals, -5, 2) / 20)


def _in_a_room(signals: Tensor) -> Tensor:
    seconds = torch.arange(ECHO_SAMPLES, device=signals.device) / RATE
    echo = _coloured(signals.new_empty(len(signals), ECHO_SAMPLES), 4)
    echo = echo * 10 ** (-3 * seconds / _uniform(signals, 0.15, 0.9))
    echo = echo / echo.norm(dim=1, keepdim=True) * 10 ** (_uniform(signals, -14, 3) / 20)
    echo[:, 0] = 1
    size = 2 ** math.ceil(math.log2(signals.shape[1] + ECHO_SAMPLES))
    return irfft(rfft(signals, size) * rfft(echo, size))[:, : signals.shape[1]]


def _noise(signals: Tensor) -> Tensor:
    """A rush, a whine or a babble, steady or in bursts."""
    pitch = 2 ** (_uniform(signals, 5.5, 10) + _uniform(signals, 0, 0.3) * _curve(signals, 12))
    phase = (pitch.double() / RATE).cumsum(dim=1).frac().float()
    whine = _coloured(signals, 6, source=phase - 0.5)
    babble = sum(signals.roll((shift, shift * 3001), (0, 1)) for shift in range(1, 6)).flip(1)
    noise = _sometimes(0.15, babble, _sometimes(0.2, whine, _coloured(signals, 8)))
    return _unit(_sometimes(0.45, noise * torch.exp(_uniform(signals, 0.5, 3) * _curve(signals, 24)), noise))


def _through_a_microphone(signals: Tensor) -> Tensor:
    signals = _sometimes(0.7, _coloured(signals, 3, source=signals), signals)
    spectrum = rfft(signals)
    hertz = torch.linspace(1, RATE / 2, spectrum.shape[1], device=signals.device)

    def band(low: Tensor, high: Tensor) -> Tensor:
        steepness = _uniform(signals, 8, 60)
        return (1 + (low / hertz) ** 8).rsqrt() * (1 + (hertz / high) ** steepness).rsqrt()

    telephone = band(_uniform(signals, 100, 400), _uniform(signals, 3200, 3900)) * (hertz < 4000)
    laptop = band(_uniform(signals, 20, 250), _uniform(signals, 4500, 8000))
    gains = _sometimes(0.22, telephone, _sometimes(0.25, laptop, torch.ones_like(laptop)))
    return irfft(spectrum * gains, signals.shape[1])


def _coloured(like: Tensor, decibels: float, source: Tensor | None = None) -> Tensor:
    """White noise or `source`, with a random tilt and random bumps of about that size along the octaves."""
    spectrum = rfft(torch.randn_like(like) if source is None else source)
    bins = torch.arange(spectrum.shape[1], device=like.device)
    octaves = torch.log1p(bins * (60 / len(bins))) / math.log1p(60)
    bumps = _curve(like[:, :256], 9)[:, (octaves * 255).long()]
    tilt = _uniform(like, -3.5, 2) * octaves if source is None else _uniform(like, -2, 2) * octaves
    return irfft(spectrum * 10 ** (decibels * (bumps + tilt) / 20), like.shape[1])


def _denoised(power: Tensor) -> Tensor:
    """What noise suppression, a lossy codec or a dead studio leaves: less between and beneath the sounds."""
    floor = power[..., ::4].kthvalue(max(power.shape[2] // 20, 1), dim=2, keepdim=True).values
    floor = floor * _uniform(power, 1, 10)
    return power * (power / (power + floor + 1e-12)) ** 2


def _masked(levels: Tensor) -> Tensor:
    for axis, widest in (1, 0.12), (2, 0.1):
        places = torch.linspace(0, 1, levels.shape[axis], device=levels.device)
        places = places[:, None] if axis == 1 else places
        is_hidden = (places - _uniform(levels, 0, 1)).abs() < _uniform(levels, -widest, widest) / 2
        levels = torch.where(is_hidden, levels.mean(dim=(1, 2), keepdim=True), levels)
    return levels


def _log_levels(mel_power: Tensor) -> Tensor:
    levels = mel_power.clamp(min=1e-10).log10()
    return torch.maximum(levels, levels.amax(dim=(1, 2), keepdim=True) - 8) / 4 + 1


def _curve(like: Tensor, points: int) -> Tensor:
    corners = torch.randn(len(like), 1, points, device=like.device)
    return interpolate(corners, like.shape[1], mode="linear", align_corners=True)[:, 0]


def _uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One number for each stretch."""
    return torch.empty(len(like), *[1] * (like.ndim - 1), device=like.device).uniform_(low, high)


def _sometimes(chance: float, changed: Tensor, unchanged: Tensor) -> Tensor:
    return torch.where(_uniform(unchanged, 0, 1) < chance, changed, unchanged)


def _unit(signals: Tensor) -> Tensor:
    return signals / (signals.std(dim=1, keepdim=True) + 1e-9)
