"""Recorded loads of experts, and the servers' maps of them."""
