"""Pipelines: a schedule gives an order of operations, and one timeline runs every order.

A *cell* is one of the model's consecutive pieces, numbered by its *position* in the model. A *seat*
is a place for a cell: chunk ``c`` of stage ``s`` is seat ``c * stages + s``.
"""
