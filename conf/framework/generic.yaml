# A stack that we do not know. It can launch every layout.
name: generic
split_loss: false # the cautious guess: many stacks gather the logits
gradient_bytes: 2
reduce_bytes: 2
