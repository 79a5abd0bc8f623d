"""Embedding tables: the lookahead cache, and routing examples to trainers."""
