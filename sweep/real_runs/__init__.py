"""Tuning on a cluster: choosing real runs, starting them, and learning from what they measured."""
