"""Collectives as packets in ns-3.

Each cable is a full-duplex link with a queue at each end, at the hardware's rate times the collective's
fitted efficiency. A node is one switch, a cable between each two devices of a mesh, or two PCIe switches with
a bridge. NICs lead to one spine, through a leaf if the fabric is oversubscribed. All the groups of one kind
send at once, while collectives of different kinds are each timed as if alone.

Three short cuts keep it quick. One step of a ring is run, at three small sizes, and scaled. One group is run
for each way in which groups lie across the cluster. And a group keeps only four nodes of 16 members, weighted
so that the busiest link carries its real load.
"""
