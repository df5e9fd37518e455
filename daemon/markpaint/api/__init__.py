"""Single-image jobs from files to files, without torch. The command line and `markpaint.connect()` share this code."""
