# Every device holds the whole model: dp = devices.
kp1: 1
kp2: 1
pp: 1
