"""Dominance learned from pair labels alone, through latent scores."""
