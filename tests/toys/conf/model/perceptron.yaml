kind: perceptron
layers: 8
width: 4096
context_len: 1024
