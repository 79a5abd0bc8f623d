"""A job as another tool's input, and a trainer's files as a job."""
