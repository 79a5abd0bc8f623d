# A transformer that only keys describe: model.layers, hidden, ffn_hidden, heads and vocab, and train.seq_len.
kind: transformer
