# A made-up cluster of 16 devices: rings of four, joined by a switch.
topology: [ Ring, Switch ]
npus_count: [ 4, 4 ]
bandwidth: [ 120.0, 20.0 ]  # GiB/s for each link and direction
latency: [ 400.0, 2500.0 ]  # ns for each hop
