"""Words and YAML in, checked dataclasses out. No OmegaConf object leaves this package."""
