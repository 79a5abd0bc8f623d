"""A job as another tool's input, and a trainer's flags as a job."""
