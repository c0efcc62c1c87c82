"""The routing of each flow, and its wording."""
