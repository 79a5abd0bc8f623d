# ASTRA-sim's analytical timing, in process; or, with `binary`, your own build of it.
name: astra
system: null  # a system.json; null derives one from the hardware
network: null  # a network.yml; null derives one from the hardware
congestion: false  # true queues messages on links, on a network of one dimension
binary: null
ns3_config: null  # the network configuration of ASTRA-sim's ns-3 build
timeout_s: 600.0  # for a run of `binary`
