"""The search: Optuna picks shapes, each trial tunes its shape exactly, and a last step proves the answer."""
