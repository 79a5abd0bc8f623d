# Write the run folder only.
name: none
