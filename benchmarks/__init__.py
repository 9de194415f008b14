"""Speed, the campaign against false proofs, and three studies. Run them from a clone."""
