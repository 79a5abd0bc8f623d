# A made-up cluster: the h100 preset on a slower network.
defaults: [h100, _self_]
name: slow_h100
inter_node_gbit_per_device: 100
