"""Running a turn again from its top, against the answers that history has recorded."""
