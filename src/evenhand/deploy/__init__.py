"""Real federations over NVIDIA FLARE."""
