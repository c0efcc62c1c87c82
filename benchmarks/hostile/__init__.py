"""Seeded conversations with a hostile model, judged by what the back ends receive."""
