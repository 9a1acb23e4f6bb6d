"""Recordings to segments, segments to labels, and the formats that labels are written in."""
