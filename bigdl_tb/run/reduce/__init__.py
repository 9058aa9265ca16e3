"""From records to points. Pure: no I/O, no threads and no clock."""
