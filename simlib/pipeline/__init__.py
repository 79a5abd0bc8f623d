"""Pipelines: a schedule gives each stage's order of operations, and one timeline runs every order.

``order`` says what a schedule supplies, ``program`` sorts its operations by what they wait for, and
``timeline`` times them. ``in_flight`` counts the micro-batches that each stage holds. They share these words:

- A *stage* is one pipeline rank. It holds one or more *chunks* of the model (Megatron's ``vpp``).
- A *virtual stage* is one of the model's consecutive pieces, numbered in the model's order.
- A *stage chunk* is where a virtual stage runs: chunk ``c`` of stage ``s`` has number ``c * stages + s``.
  The two numbers are equal under 1F1B and the interleaved schedules. They differ under the V-shaped ones,
  and DualPipe runs each virtual stage on two stage chunks.
- A *pass* is one micro-batch's forward, backward or weight-gradient work on one stage chunk.
- A micro-batch is *in flight* on a stage chunk from its forward pass until its weight gradient is done.

A docstring gives an array's shape by naming its axes, as in [stage, chunk].
"""
