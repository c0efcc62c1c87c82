"""The prompts, lookups, effects and back ends that the flows await."""
