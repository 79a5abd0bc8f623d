"""Other tools' files, one module for each format. Units are converted here and nowhere else."""
