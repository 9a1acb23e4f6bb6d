"""Pretrained speech encoders: fetching them, running their first layers, and pooling the frames."""
