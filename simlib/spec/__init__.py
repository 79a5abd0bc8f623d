"""Inputs, results and validity rules: what every other package is written against."""
