"""Guided Trajectory Generation."""
