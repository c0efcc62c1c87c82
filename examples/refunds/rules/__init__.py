"""Types and guards. Pure: no I/O and no clock but `onlyif.now`."""
