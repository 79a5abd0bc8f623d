"""The Trainer of Hugging Face transformers, under DDP or FSDP and under DeepSpeed."""
