"""Decode, resample and validate audio; find speech in it."""
