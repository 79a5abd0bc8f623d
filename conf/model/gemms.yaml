# A list of GEMMs: model.path= takes a file with three sizes on each line.
kind: gemms
path: null
