"""Seeded studies. Each writes its page and figure under docs/studies/ from what it measures."""
