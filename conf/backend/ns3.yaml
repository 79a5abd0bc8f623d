# Packet-level simulation in ns-3, which must be installed.
name: ns3
timeout_s: 600.0  # for one simulation
