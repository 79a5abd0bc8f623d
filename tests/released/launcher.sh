#!/bin/sh
# Stands for a trainer whose steps take a quarter of a second.
for step in 1 2 3; do echo "step $step: 0.25 s"; done
