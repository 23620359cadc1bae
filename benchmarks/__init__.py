"""Accuracy, time and peak memory of every feature, beside the peers that are installed."""
